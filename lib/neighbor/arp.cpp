#include "lib/neighbor/arp.hpp"

namespace isthmus {
namespace {

struct ArpHeader {
    Be16 hardware;
    Be16 protocol;
    std::uint8_t link_size = 0;
    std::uint8_t protocol_size = 0;
    Be16 operation;

    bool operator==(const ArpHeader&) const = default;
};

ArpHeader header_for(LinkType link, Arp::Operation operation) {
    constexpr std::uint16_t ethernet = 1;
    constexpr std::uint16_t infiniband = 32;
    return {link == LinkType::ethernet ? ethernet : infiniband, to_wire(EtherType::ipv4),
            static_cast<std::uint8_t>(address_size(link)), sizeof(Be32), static_cast<std::uint16_t>(operation)};
}

}  // namespace

std::optional<Arp> parse_arp(Bytes packet, LinkType link) {
    const std::size_t link_size = address_size(link);
    const std::size_t party_size = link_size + sizeof(Be32);
    if (packet.size() < sizeof(ArpHeader) + 2 * party_size) {
        return std::nullopt;
    }
    const auto header = load<ArpHeader>(packet.data());
    const std::uint8_t* const sender = packet.data() + sizeof header;
    Arp arp{.operation = Arp::Operation{header.operation.value()},
            .sender_link = read_link_address(link, sender),
            .sender = IpAddress::from_ipv4(load<Be32>(sender + link_size)),
            .target = IpAddress::from_ipv4(load<Be32>(sender + party_size + link_size))};
    const bool known_form =
        header == header_for(link, Arp::Operation::request) || header == header_for(link, Arp::Operation::reply);
    if (!known_form || !is_unicast(arp.sender_link) || !(arp.sender.is_unicast() || arp.sender.is_unspecified())) {
        return std::nullopt;
    }
    if (arp.operation == Arp::Operation::request) {
        arp.mark = mark_in({sender + party_size, link_size});
    }
    return arp;
}

Buffer build_arp(const Arp& arp) {
    const LinkType link = type_of(arp.sender_link);
    const ArpHeader header = header_for(link, arp.operation);
    Buffer packet(bytes_of(header).begin(), bytes_of(header).end());
    append(packet, wire_bytes(arp.sender_link));
    append(packet, arp.sender.wire());
    if (arp.target_link) {
        append(packet, wire_bytes(*arp.target_link));
    } else if (arp.mark != ProxyMark::none) {
        packet.resize(packet.size() + address_size(link) - sizeof(ProxyMarkBytes));
        append(packet, wire_form(arp.mark));
    } else {
        packet.resize(packet.size() + address_size(link));
    }
    append(packet, arp.target.wire());
    return packet;
}

}  // namespace isthmus
