#include "lib/net/link_address.hpp"

#include "lib/base/text.hpp"
#include "lib/ib/link_codes.hpp"

namespace isthmus {

LinkAddress read_link_address(LinkType type, const std::uint8_t* wire) {
    if (type == LinkType::ethernet) {
        return load<MacAddress>(wire);
    }
    return load<IpoibAddress>(wire);
}

Bytes wire_bytes(const LinkAddress& address) {
    return std::visit([](const auto& alternative) { return bytes_of(alternative); }, address);
}

std::optional<LinkAddress> parse_link_address(std::string_view text) {
    const auto bytes = parse_colon_hex(text);
    for (const LinkType type : {LinkType::ethernet, LinkType::ipoib}) {
        if (bytes && bytes->size() == address_size(type)) {
            return read_link_address(type, bytes->data());
        }
    }
    return std::nullopt;
}

bool is_unicast(const LinkAddress& address) {
    if (const auto* ipoib = std::get_if<IpoibAddress>(&address)) {
        return is_ordinary(ipoib->qpn()) && !ipoib->gid.is_multicast() && ipoib->gid != Gid{};
    }
    const auto& mac = std::get<MacAddress>(address);
    return !mac.is_multicast() && mac != MacAddress{};
}

MacAddress multicast_mac(const IpAddress& group) {
    const auto& b = group.bytes;
    if (group.is_limited_broadcast()) {
        return broadcast_mac;
    }
    if (group.is_ipv4()) {
        return {{0x01, 0x00, 0x5e, static_cast<std::uint8_t>(b[13] & 0x7f), b[14], b[15]}};
    }
    return {{0x33, 0x33, b[12], b[13], b[14], b[15]}};
}

std::string to_string(const LinkAddress& address) {
    return to_colon_hex(wire_bytes(address));
}

}  // namespace isthmus
