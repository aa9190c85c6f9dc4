// The frame in which the lab's switch tells a port what the subnet manager has made of it. See docs/lab.md.
#pragma once

#include <isthmus/wire.hpp>

#include "lib/ib/port_info.hpp"

namespace isthmus {

struct LabStatus {
    PortInfo port;
    std::uint8_t reregistrations = 0;  // a change asks clients to register with the SA again
};

/// `payload` follows the Ethernet header.
std::optional<LabStatus> parse_lab_status(Bytes payload);

}  // namespace isthmus
