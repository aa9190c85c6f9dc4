// The settings of an interface that shares its subnets with others, by proxy ARP and ND.
#pragma once

#include <vector>

#include "lib/net/address.hpp"

namespace isthmus::config {

struct NeighborProxy {
    std::size_t max_hosts = 16384;   // that are found on this interface
    std::size_t max_groups = 512;    // solicited-node groups that it joins for hosts that were heard elsewhere
    std::vector<Prefix> listen_for;  // IPv6 addresses whose groups it joins in any case
    bool answer_gateways = false;    // they are in series with this one, and not beside it

    bool operator==(const NeighborProxy&) const = default;
};

}  // namespace isthmus::config
