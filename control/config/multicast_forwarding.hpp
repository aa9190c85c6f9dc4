// The `multicast-forwarding` key. Interfaces are positions in Config::interfaces.
#pragma once

#include <vector>

#include "lib/multicast/query_timing.hpp"
#include "lib/net/address.hpp"

namespace isthmus::config {

inline constexpr std::size_t max_multicast_routes = 1024;
inline constexpr std::size_t max_multicast_proxies = 1024;
inline constexpr std::size_t max_multicast_egresses = 64;  // of one interface, by all its routes and its proxy
inline constexpr std::size_t max_listened_groups = 4096;   // on one downstream interface

struct MulticastRoute {
    IpAddress group;
    std::optional<Prefix> source;
    std::size_t from = 0;
    std::vector<std::size_t> to;  // never empty
};

struct MulticastProxy {
    struct Options {
        std::size_t max_groups = 256;
        QueryTiming timing;
        bool always_forwards = false;

        bool operator==(const Options&) const = default;
    };

    std::size_t upstream = 0;
    std::vector<std::size_t> downstream;  // never empty
    Options options;
};

struct MulticastForwarding {
    std::vector<MulticastRoute> routes;
    std::vector<MulticastProxy> proxies;
};

}  // namespace isthmus::config
