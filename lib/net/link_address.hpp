// What ARP and neighbour discovery resolve an IP address to.
#pragma once

#include <variant>

#include <isthmus/wire.hpp>

#include "lib/net/address.hpp"

namespace isthmus {

/// RFC 4391 section 9.1.1.
struct IpoibAddress {
    Be32 flags_and_qpn;
    Gid gid;

    Qpn qpn() const { return {flags_and_qpn.value() & 0xffffff}; }
    bool operator==(const IpoibAddress&) const = default;
};

using LinkAddress = std::variant<MacAddress, IpoibAddress>;

/// In the order of LinkAddress's alternatives.
enum class LinkType : std::uint8_t { ethernet, ipoib };

inline LinkType type_of(const LinkAddress& address) {
    return static_cast<LinkType>(address.index());
}

constexpr std::size_t address_size(LinkType type) {
    return type == LinkType::ethernet ? sizeof(MacAddress) : sizeof(IpoibAddress);
}

/// `wire` holds address_size(type) bytes.
LinkAddress read_link_address(LinkType type, const std::uint8_t* wire);
Bytes wire_bytes(const LinkAddress& address);

/// Reads 6 bytes as a MAC and 20 as an IPoIB address.
std::optional<LinkAddress> parse_link_address(std::string_view text);

/// Whether one node could have it.
bool is_unicast(const LinkAddress& address);

/// The Ethernet destination for an IP group or the limited broadcast (RFC 1112, RFC 2464).
MacAddress multicast_mac(const IpAddress& group);

std::string to_string(const LinkAddress& address);

}  // namespace isthmus
