// VRRPv3's one message (RFC 9568 section 5).
#pragma once

#include "lib/base/drop.hpp"
#include "lib/base/result.hpp"
#include "lib/base/time.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::vrrp {

inline constexpr Duration interval_unit = std::chrono::milliseconds{10};
inline constexpr Duration longest_interval = 0xfff * interval_unit;
/// The priority with which a master says that it stops.
inline constexpr std::uint8_t resignation = 0;

/// 224.0.0.18 or ff02::12.
IpAddress group_address(Family family);
MacAddress virtual_mac(Family family, std::uint8_t id);

struct Advertisement {
    IpAddress source;
    std::uint8_t id = 0;
    std::uint8_t priority = 0;
    Duration interval{};
    Bytes addresses;  // as they stand in the packet

    /// Whether it has just these addresses, in any order. They are distinct, and of its IP version.
    bool lists(std::span<const IpAddress> expected) const;
};

/// Whether the packet is VRRP for the link's routers.
bool is_advertisement(const IpPacket& packet);
/// Takes only those for one of `ids`. It allocates nothing, so workers use it too.
tl::expected<Advertisement, Drop> parse_advertisement(const IpPacket& packet, std::span<const std::uint8_t> ids);
Buffer build_advertisement(const Advertisement& advertisement);

}  // namespace isthmus::vrrp
