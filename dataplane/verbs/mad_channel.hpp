// Requests to the subnet administrator, and its answers, through the kernel's QP1 and libibumad.
#pragma once

#include <map>

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/verbs/adapter.hpp"

namespace isthmus::verbs {

class MadChannel {
public:
    static Result<std::unique_ptr<MadChannel>> open(const Adapter& adapter);
    MadChannel(const MadChannel&) = delete;
    MadChannel& operator=(const MadChannel&) = delete;
    ~MadChannel();

    Result<> send(const AddressVector& to, std::uint16_t pkey_index, Mad mad);
    /// Nothing if none is waiting. Fails once the device has gone.
    Result<std::optional<ReceivedMad>> receive();

    int descriptor() const { return descriptor_; }

private:
    MadChannel(int descriptor, bool needs_grh) : descriptor_(descriptor), needs_grh_(needs_grh) {}

    int descriptor_;
    bool needs_grh_;
    int agent_ = -1;
    // The kernel refuses to repeat a transaction while it waits for the answer, and drops an answer that it does not
    // wait for. So each attempt has a number of its own here, and a slow answer to an early one still counts.
    std::map<std::uint32_t, Be64> transactions_;
    std::uint32_t next_attempt_ = 0;
};

}  // namespace isthmus::verbs
