// What a router checks before it looks at a packet's destination (RFC 1812 section 5.2.2, RFC 4291, RFC 8200).
#pragma once

#include "lib/base/drop.hpp"
#include "lib/net/checksum.hpp"

namespace isthmus {

std::optional<Drop> fault_in_options(Bytes options);
/// For a header whose first byte is not that of one without options.
std::optional<Drop> fault_in_unusual(const Ipv4Header& ip, std::size_t contiguous, std::size_t size);

inline std::optional<Drop> fault_in_length(const Ipv4Header& ip, std::size_t header_size, std::size_t size) {
    if (ip.packet_size() < header_size) [[unlikely]] {
        return Drop::ip_bad_header;
    }
    if (ip.packet_size() > size) [[unlikely]] {
        return Drop::ip_truncated;
    }
    return std::nullopt;
}

/// `contiguous` bytes may be read from the header on; the packet has `size` in all.
inline std::optional<Drop> fault_in(const Ipv4Header& ip, std::size_t contiguous, std::size_t size,
                                    bool checksum_is_good) {
    if (ip.version_and_length != Ipv4Header::without_options) [[unlikely]] {
        return fault_in_unusual(ip, contiguous, size);
    }
    if (!checksum_is_good && !sum_of(ip).verifies()) [[unlikely]] {
        return Drop::ip_bad_checksum;
    }
    return fault_in_length(ip, sizeof ip, size);
}

inline std::optional<Drop> fault_in(const Ipv6Header& ip, std::size_t /*contiguous*/, std::size_t size,
                                    bool /*checksum_is_good*/) {
    if (ip.version() != 6) [[unlikely]] {
        return Drop::ip_bad_header;
    }
    if (ip.packet_size() > size) [[unlikely]] {
        return Drop::ip_truncated;
    }
    return std::nullopt;
}

enum class AddressKind : std::uint8_t { ordinary, link_local, group, unspecified, invalid };

/// Whether the first byte alone shows an address to be ordinary.
inline bool is_plainly_ordinary(const Be32& ipv4) {
    static constexpr auto by_network = [] {
        std::array<bool, 256> table{};
        for (std::size_t network = 1; network < 224; ++network) {
            table[network] = network != 127 && network != 169;
        }
        return table;
    }();
    return by_network[bytes_of(ipv4).front()];
}

inline bool is_plainly_ordinary(const IpAddress& ipv6) {
    return ipv6.bytes[0] - 1U < 0xfd;
}

inline AddressKind kind_of(Be32 ipv4) {
    const std::uint32_t address = ipv4.value();
    const std::uint32_t network = address >> 24;
    if (is_plainly_ordinary(ipv4)) {
        return AddressKind::ordinary;
    }
    if (network == 169) {
        return address >> 16 == 0xa9fe ? AddressKind::link_local : AddressKind::ordinary;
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
    if (is_plainly_ordinary(ipv6)) {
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
