#pragma once

#include <isthmus/gid_table.hpp>

#include "lib/net/ids.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus {

struct NeighborKey {
    InterfaceId interface{};
    IpAddress address;

    auto operator<=>(const NeighborKey&) const = default;
};

/// A link address, with the local GID entry through which it is met. On Ethernet the entry is unset.
struct Station {
    LinkAddress address;
    GidIndex entry;

    bool operator==(const Station&) const = default;
};

}  // namespace isthmus
