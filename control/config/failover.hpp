// The `failover` key. It names interfaces by their names, so that two files can be compared.
#pragma once

#include <span>

#include "control/config/config.hpp"
#include "lib/vrrp/election.hpp"

namespace isthmus::config {

inline constexpr std::size_t max_failover_groups = 32;
inline constexpr std::size_t max_virtual_addresses = 32;  // that a group lists for one interface

/// Virtual addresses that move together.
struct FailoverGroup {
    std::string name;
    std::string interface;  // where the master is elected: an Ethernet one, which is in `addresses`
    std::uint8_t id = 0;
    vrrp::Election::Settings election;
    bool has_virtual_mac = true;
    /// By interface. Of IPv6 addresses the first is link-local.
    std::map<std::string, std::vector<IpAddress>> addresses;
    std::set<std::string> tracked;  // further interfaces that must be up

    bool is_same_election(const FailoverGroup& other) const { return interface == other.interface && id == other.id; }
    bool operator==(const FailoverGroup&) const = default;
};

struct Failover {
    std::vector<FailoverGroup> groups;
};

inline std::span<const FailoverGroup> failover_groups(const Config& config) {
    return config.failover ? config.failover->groups : std::span<const FailoverGroup>{};
}

}  // namespace isthmus::config
