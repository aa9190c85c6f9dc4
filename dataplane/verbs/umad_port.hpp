// One descriptor of the kernel's QP1, through libibumad, with one agent on it.
#pragma once

#include <infiniband/umad.h>

#include "dataplane/verbs/adapter.hpp"

namespace isthmus::verbs {

/// libibumad's header, and the MAD behind it.
class Envelope {
public:
    Envelope() = default;
    /// For QP1 at that LID.
    Envelope(const Mad& content, Lid lid, std::uint8_t service_level, std::uint16_t pkey_index);

    void* get() { return bytes_.data(); }
    Mad& mad() { return *static_cast<Mad*>(umad_get_mad(get())); }
    ib_mad_addr& address() { return *umad_get_mad_addr(get()); }

private:
    alignas(ib_user_mad) std::array<std::uint8_t, sizeof(ib_user_mad) + sizeof(Mad)> bytes_{};
};

class UmadPort {
public:
    static Result<std::unique_ptr<UmadPort>> open(const Adapter& adapter);
    UmadPort(const UmadPort&) = delete;
    UmadPort& operator=(const UmadPort&) = delete;
    ~UmadPort();

    /// With a method it gets all that arrive unasked, and only one agent of a port can. Returns an error number.
    int enrol(ManagementClass management_class, std::optional<std::uint8_t> method = std::nullopt);
    /// The kernel waits that long for an answer. Returns an error number.
    int send(Envelope& envelope, int patience_in_milliseconds) const;
    /// False if none is waiting. Fails once the device has gone.
    Result<bool> receive(Envelope& envelope) const;

    int descriptor() const { return descriptor_; }

private:
    explicit UmadPort(int descriptor) : descriptor_(descriptor) {}

    int descriptor_;
    int agent_ = -1;
};

}  // namespace isthmus::verbs
