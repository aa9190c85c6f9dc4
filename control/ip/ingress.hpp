#pragma once

#include "control/ip/interface.hpp"
#include "dataplane/packet.hpp"

namespace isthmus {

/// Where a packet for the control thread came in.
struct Ingress {
    const Interface& interface;
    GidIndex entry;
    Origin origin{};
    Lid source_lid;
};

}  // namespace isthmus
