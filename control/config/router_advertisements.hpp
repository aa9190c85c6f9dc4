#pragma once

#include "lib/neighbor/router_messages.hpp"

namespace isthmus::config {

struct RouterAdvertisements {
    static constexpr std::size_t most_dns_servers = 8;
    /// What lasts this many intervals survives the loss of two advertisements.
    static constexpr int intervals_in_a_lifetime = 3;

    std::chrono::seconds interval = std::chrono::minutes{10};  // the longest between two
    bool default_router = true;
    std::chrono::seconds router_lifetime = intervals_in_a_lifetime * interval;
    RouterPreference preference = RouterPreference::medium;
    bool autonomous = true;
    std::chrono::seconds valid_lifetime = std::chrono::hours{24};
    std::chrono::seconds preferred_lifetime = std::chrono::hours{4};
    bool managed = false;
    bool other_config = false;
    bool advertise_mtu = true;
    std::vector<IpAddress> dns_servers;

    bool operator==(const RouterAdvertisements&) const = default;
};

}  // namespace isthmus::config
