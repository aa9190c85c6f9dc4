#pragma once

#include "dataplane/descriptor.hpp"
#include "lib/base/result.hpp"
#include "lib/net/address.hpp"

namespace isthmus::kernel {

/// A TUN device. It goes with its descriptor, however the process ends, and takes its addresses and routes along.
class Tun {
public:
    /// It is down at first.
    static Result<Tun> create(const std::string& name);

    unsigned index() const { return index_; }
    int descriptor() const { return descriptor_.get(); }
    void set_carrier(bool is_on) const;

    /// The next IP packet, which is empty if none waits. An error means that the device has been deleted.
    Result<Bytes> read(std::span<std::uint8_t> space) const;
    /// False if the device is down or has been deleted.
    bool write(Bytes packet) const;

private:
    Tun(Descriptor descriptor, unsigned index) : descriptor_(std::move(descriptor)), index_(index) {}

    Descriptor descriptor_;
    unsigned index_;
};

}  // namespace isthmus::kernel
