// The values that InfiniBand and RoCE packets are addressed by, each a type of its own.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

namespace isthmus {

using Bytes = std::span<const std::uint8_t>;
using MutableBytes = std::span<std::uint8_t>;

/// Queue pair number, 24 bits.
struct Qpn {
    std::uint32_t value = 0;
    auto operator<=>(const Qpn&) const = default;
};
inline constexpr Qpn subnet_management_qpn{0};
inline constexpr Qpn general_services_qpn{1};
inline constexpr Qpn multicast_qpn{0xffffff};

/// Packet sequence number, 24 bits. It wraps, so it has no order.
struct Psn {
    std::uint32_t value = 0;
    constexpr Psn next() const { return {(value + 1) & 0xffffff}; }
    bool operator==(const Psn&) const = default;
};

/// Local identifier: the link address of native InfiniBand.
struct Lid {
    std::uint16_t value = 0;
    auto operator<=>(const Lid&) const = default;
};

/// Partition key: 15 bits name the partition, and the top bit marks a full member.
struct Pkey {
    std::uint16_t value = 0;

    constexpr std::uint16_t partition() const { return value & 0x7fff; }
    constexpr bool is_valid() const { return partition() != 0; }
    constexpr bool is_full_member() const { return (value & 0x8000) != 0; }
    constexpr Pkey as_full_member() const { return {static_cast<std::uint16_t>(value | 0x8000)}; }
    /// Two limited members of one partition may not talk.
    constexpr bool admits(Pkey other) const {
        return partition() == other.partition() && (is_full_member() || other.is_full_member());
    }
    auto operator<=>(const Pkey&) const = default;
};
inline constexpr Pkey default_pkey{0xffff};

struct Qkey {
    std::uint32_t value = 0;
    auto operator<=>(const Qkey&) const = default;
};
inline constexpr Qkey general_services_qkey{0x80010000};

/// Global identifier. On RoCE it is an IPv6 address, or an IPv4 address as ::ffff:a.b.c.d.
struct Gid {
    std::array<std::uint8_t, 16> bytes{};

    static Gid from_ipv4(const std::array<std::uint8_t, 4>& address) {
        return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, address[0], address[1], address[2], address[3]}};
    }
    bool is_ipv4() const { return std::memcmp(bytes.data(), "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0; }
    bool is_multicast() const { return bytes[0] == 0xff || (is_ipv4() && bytes[12] >> 4 == 0xe); }
    bool is_unicast() const {
        if (!is_ipv4()) {
            return bytes[0] != 0xff && *this != Gid{};
        }
        std::uint32_t ipv4 = 0;
        std::memcpy(&ipv4, &bytes[12], sizeof ipv4);
        return ipv4 != 0 && ipv4 != 0xffffffff && bytes[12] >> 4 != 0xe;
    }
    bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

    bool operator==(const Gid& other) const { return std::memcmp(bytes.data(), other.bytes.data(), 16) == 0; }
    std::strong_ordering operator<=>(const Gid&) const = default;
};

struct MacAddress {
    std::array<std::uint8_t, 6> bytes{};

    constexpr bool is_multicast() const { return (bytes[0] & 1) != 0; }

    bool operator==(const MacAddress& other) const { return std::memcmp(bytes.data(), other.bytes.data(), 6) == 0; }
    std::strong_ordering operator<=>(const MacAddress&) const = default;
};
inline constexpr MacAddress broadcast_mac{{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

/// 802.1Q VLAN, 12 bits. Zero stands for no tag and for a priority-only tag alike.
struct VlanId {
    std::uint16_t value = 0;
    constexpr bool is_tagged() const { return value != 0; }
    auto operator<=>(const VlanId&) const = default;
};

enum class RoceVersion : std::uint8_t { v1 = 1, v2 = 2 };

/// What stands between the link header and the base transport header.
enum class NetworkType : std::uint8_t { infiniband, roce_v1, roce_v2_ipv4, roce_v2_ipv6 };

std::string to_string(Qpn qpn);
std::string to_string(Pkey pkey);
std::string to_string(Qkey qkey);
std::string to_string(const Gid& gid);
std::string to_string(const MacAddress& mac);
std::string to_string(RoceVersion version);
std::string to_string(NetworkType type);

}  // namespace isthmus
