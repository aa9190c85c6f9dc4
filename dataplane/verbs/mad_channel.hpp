// Requests to the subnet administrator, and its answers, through the kernel's QP1 and libibumad.
#pragma once

#include <map>

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/verbs/umad_port.hpp"

namespace isthmus::verbs {

class MadChannel {
public:
    static Result<std::unique_ptr<MadChannel>> open(const Adapter& adapter);

    Result<> send(const AddressVector& to, std::uint16_t pkey_index, Mad mad);
    /// Nothing if none is waiting. Fails once the device has gone.
    Result<std::optional<ReceivedMad>> receive();

    int descriptor() const { return port_->descriptor(); }

private:
    MadChannel(std::unique_ptr<UmadPort> port, bool needs_grh) : port_(std::move(port)), needs_grh_(needs_grh) {}

    std::unique_ptr<UmadPort> port_;
    bool needs_grh_;
    // The kernel refuses to repeat a transaction while it waits for the answer, and drops an answer that it does not
    // wait for. So each attempt has a number of its own here, and a slow answer to an early one still counts.
    std::map<std::uint32_t, Be64> transactions_;
    std::uint32_t next_attempt_ = 0;
};

}  // namespace isthmus::verbs
