// IP addresses and prefixes of both versions, as one type each.
#pragma once

#include <optional>
#include <string_view>

#include <isthmus/types.hpp>

#include "lib/base/bits.hpp"

namespace isthmus {

enum class Family : std::uint8_t { ipv4, ipv6 };
inline constexpr std::array ip_versions{Family::ipv4, Family::ipv6};

/// The last eight bytes of ::ffff:a.b.c.d, as they stand in memory.
inline std::uint64_t ipv4_gid_suffix(Be32 ipv4) {
    const std::uint64_t bytes = std::bit_cast<std::uint32_t>(ipv4);
    return std::endian::native == std::endian::little ? bytes << 32 | 0xffff0000 : 0xffff'00000000 | bytes;
}

/// IPv4 is held as ::ffff:a.b.c.d, which is also its GID.
struct IpAddress {
    std::array<std::uint8_t, 16> bytes{};

    static IpAddress from_ipv4(Be32 address) {
        IpAddress result{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
        store(&result.bytes[12], address);
        return result;
    }
    static IpAddress from_gid(const Gid& gid) { return {gid.bytes}; }
    static IpAddress unspecified(Family family) { return family == Family::ipv4 ? from_ipv4(0) : IpAddress{}; }
    static std::optional<IpAddress> parse(std::string_view text);

    Gid gid() const { return {bytes}; }
    Be32 ipv4() const { return load<Be32>(&bytes[12]); }
    bool is_ipv4() const { return gid().is_ipv4(); }
    Family family() const { return is_ipv4() ? Family::ipv4 : Family::ipv6; }
    /// The 4 or 16 bytes that stand in a packet.
    Bytes wire() const { return Bytes{bytes}.last(is_ipv4() ? 4 : 16); }

    bool is_unspecified() const { return *this == unspecified(family()); }
    bool is_multicast() const { return gid().is_multicast(); }
    bool is_limited_broadcast() const { return *this == from_ipv4(0xffffffff); }
    /// fe80::/10. IPv4's link-local range is not tied to an interface in the same way.
    bool is_link_local() const { return gid().is_link_local(); }
    /// Whether one node on a link could have it: not unspecified, loopback, multicast or broadcast.
    bool is_unicast() const;

    bool operator==(const IpAddress& other) const { return gid() == other.gid(); }
    std::strong_ordering operator<=>(const IpAddress&) const = default;
};

/// 255.255.255.255.
inline constexpr IpAddress limited_broadcast{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

/// An address with the length of its network part: a route's destination, or an interface's address.
struct Prefix {
    IpAddress address;
    std::uint8_t length = 0;  // up to 32 or 128

    static Prefix host(const IpAddress& address) {
        return {address, static_cast<std::uint8_t>(8 * address.wire().size())};
    }
    /// Needs the "/length". Keeps the host bits.
    static std::optional<Prefix> parse(std::string_view text);

    /// The length counted in all 128 bits.
    std::uint8_t gid_length() const { return address.is_ipv4() ? length + 96 : length; }
    /// The same, with the host bits cleared.
    Prefix network() const;
    bool contains(const IpAddress& other) const;
    /// The directed broadcast address, which only IPv4 subnets larger than /31 have.
    std::optional<IpAddress> broadcast() const;

    auto operator<=>(const Prefix&) const = default;
};

std::string to_string(const IpAddress& address);
std::string to_string(const Prefix& prefix);

}  // namespace isthmus
