// What a router checks before it looks at a packet's destination (RFC 1812 section 5.2.2, RFC 4291, RFC 8200).
#pragma once

#include "lib/base/drop.hpp"
#include "lib/net/checksum.hpp"

namespace isthmus {

std::optional<Drop> fault_in_options(Bytes options);

/// `contiguous` bytes may be read from the header on; the packet has `size` in all.
inline std::optional<Drop> fault_in(const Ipv4Header& ip, std::size_t contiguous, std::size_t size) {
    if (ip.version_and_length != Ipv4Header::without_options) [[unlikely]] {
        if (ip.version() != 4 || ip.header_size() < sizeof ip) {
            return Drop::ip_bad_header;
        }
        if (ip.header_size() > contiguous) {
            return Drop::ip_truncated;
        }
        if (const auto fault = fault_in_options({bytes_of(ip).data() + sizeof ip, ip.header_size() - sizeof ip})) {
            return fault;
        }
    }
    if (!sum_of(ip).verifies()) [[unlikely]] {
        return Drop::ip_bad_checksum;
    }
    if (ip.packet_size() < ip.header_size()) [[unlikely]] {
        return Drop::ip_bad_header;
    }
    if (ip.packet_size() > size) [[unlikely]] {
        return Drop::ip_truncated;
    }
    return std::nullopt;
}

inline std::optional<Drop> fault_in(const Ipv6Header& ip, std::size_t /*contiguous*/, std::size_t size) {
    if (ip.version() != 6) [[unlikely]] {
        return Drop::ip_bad_header;
    }
    if (ip.packet_size() > size) [[unlikely]] {
        return Drop::ip_truncated;
    }
    return std::nullopt;
}

enum class AddressKind : std::uint8_t { ordinary, link_local, group, unspecified, invalid };

inline AddressKind kind_of(Be32 ipv4) {
    const std::uint32_t address = ipv4.value();
    const std::uint32_t network = address >> 24;
    if (network - 1 < 223 && network != 127 && address >> 16 != 0xa9fe) [[likely]] {
        return AddressKind::ordinary;
    }
    if (network == 169) {
        return AddressKind::link_local;
    }
    if (network >> 4 == 0xe || address == 0xffffffff) {
        return AddressKind::group;
    }
    if (network >= 240) {
        return AddressKind::ordinary;  // reserved, but in private use, and Linux routes it
    }
    return address == 0 ? AddressKind::unspecified : AddressKind::invalid;
}

inline AddressKind kind_of(const IpAddress& ipv6) {
    if (ipv6.bytes[0] - 1U < 0xfd) [[likely]] {
        return AddressKind::ordinary;
    }
    if (ipv6.is_ipv4()) {
        return AddressKind::invalid;
    }
    if (ipv6.is_multicast()) {
        return AddressKind::group;
    }
    if (ipv6.is_link_local()) {
        return AddressKind::link_local;
    }
    if (ipv6.is_unspecified()) {
        return AddressKind::unspecified;
    }
    return ipv6.is_unicast() ? AddressKind::ordinary : AddressKind::invalid;
}

}  // namespace isthmus
