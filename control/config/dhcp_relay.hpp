#pragma once

#include <vector>

#include "lib/net/address.hpp"

namespace isthmus::config {

struct DhcpRelay {
    static constexpr std::size_t most_servers = 8;

    std::vector<IpAddress> servers;  // never empty

    bool operator==(const DhcpRelay&) const = default;
};

}  // namespace isthmus::config
