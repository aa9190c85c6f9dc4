#pragma once

#include <memory>

#include "dataplane/port.hpp"

namespace isthmus {

/// How a worker sends to any IP group on a link. An IPoIB link has one for each GID entry.
struct GroupOutlet {
    std::shared_ptr<const Endpoint> endpoint;  // Ethernet. The rest is for IPoIB
    GidIndex entry;
    Pkey pkey;
    bool has_peers = false;    // who stand in for the broadcast group, and there is no other
    bool keeps_joins = false;  // the port is shared, so no membership is ever given up
};

}  // namespace isthmus
