// IPv6 router solicitations and advertisements (RFC 4861), with preferences (RFC 4191) and DNS servers (RFC 8106).
#pragma once

#include <chrono>
#include <set>

#include "lib/net/ip_packet.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus {

/// As on the wire.
enum class RouterPreference : std::uint8_t { medium = 0, high = 1, low = 3 };

struct RouterAdvertisement {
    IpAddress source;
    bool managed = false;
    bool other_config = false;
    RouterPreference preference = RouterPreference::medium;
    std::chrono::seconds router_lifetime{};  // zero: not a default router
    std::optional<std::uint16_t> mtu;

    std::set<Prefix> prefixes;
    bool autonomous = false;  // of those that hosts can make an address from
    std::chrono::seconds valid_lifetime{};
    std::chrono::seconds preferred_lifetime{};

    std::vector<IpAddress> dns_servers;
    std::chrono::seconds dns_lifetime{};

    // These go out with lifetimes of zero.
    std::set<Prefix> retired_prefixes;
    std::set<IpAddress> retired_dns_servers;

    bool operator==(const RouterAdvertisement&) const = default;
};

bool is_router_solicitation(const IpPacket& packet);
/// The checks of RFC 4861 section 6.1.1.
bool is_valid_router_solicitation(const IpPacket& packet, LinkType link);

/// For all nodes. There are several if the options do not fit IPv6's minimum MTU, as hosts ignore fragments.
std::vector<Buffer> build_router_advertisements(const RouterAdvertisement& content, const LinkAddress& own);

}  // namespace isthmus
