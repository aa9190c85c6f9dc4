#pragma once

#include <isthmus/gid_table.hpp>

#include "lib/ib/management.hpp"

namespace isthmus {

/// Where a management datagram came from.
struct MadOrigin {
    GidIndex entry;  // the one that it matched
    Gid gid;         // on InfiniBand the port's own, unless it had a GRH
    Lid lid;         // zero on RoCE
    Pkey pkey;
    std::uint8_t service_level = 0;  // InfiniBand
    bool has_grh = false;            // likewise
};

/// A software port completes this, as it stands, in an mbuf.
struct ReceivedMad {
    MadOrigin origin;
    Mad mad;
};

}  // namespace isthmus
