#include "lib/dhcp/relaying.hpp"

namespace isthmus::dhcp {
namespace {

constexpr std::uint8_t most_hops = 16;
constexpr std::uint8_t ethernet_hardware = 1;

bool is_unicast_or_absent(Be32 field) {
    return field.value() == 0 || IpAddress::from_ipv4(field).is_unicast();
}

bool is_sound(const Header& header) {
    return (header.operation == Header::Operation::request || header.operation == Header::Operation::reply) &&
           header.hardware_size <= header.hardware_address.size() && is_unicast_or_absent(header.client_address) &&
           is_unicast_or_absent(header.offered_address) && is_unicast_or_absent(header.relay_address);
}

}  // namespace

bool is_for_server_port(const IpPacket& packet) {
    const auto* const udp = header_at<UdpHeader>(packet.payload);
    return packet.protocol == IpProtocol::udp && packet.family() == Family::ipv4 && !packet.is_later_fragment &&
           udp != nullptr && udp->destination_port.value() == server_port;
}

// RFC 1542 wants 300 bytes at least, but clients in wide use send less.
std::optional<Message> parse_message(const IpPacket& packet) {
    const auto* const udp = header_at<UdpHeader>(packet.payload);
    if (udp == nullptr || udp->length.value() > packet.payload.size()) {
        return std::nullopt;
    }
    IpPacket datagram = packet;
    datagram.payload = packet.payload.first(udp->length.value());
    const auto* const header = header_at<Header>(datagram.payload, sizeof *udp);
    if (header == nullptr || !is_sound(*header) || (udp->checksum.value() != 0 && !datagram.has_valid_message())) {
        return std::nullopt;
    }
    return Message{*header, datagram.payload.subspan(sizeof *udp + sizeof *header)};
}

std::optional<Message> pass_on(Message request, const IpAddress& relay) {
    if (request.header.hops > most_hops) {
        return std::nullopt;
    }
    ++request.header.hops;
    if (request.relay().is_unspecified()) {
        request.header.relay_address = relay.ipv4();
    }
    return request;
}

// Boot firmware on IPoIB puts a made-up MAC into chaddr, so the link decides whether that field means anything.
Recipient recipient_of(const Message& reply, LinkType link) {
    const Header& header = reply.header;
    const Recipient everyone{limited_broadcast};
    if ((header.flags.value() & Header::broadcast_flag) != 0) {
        return everyone;
    }
    if (header.client_address.value() != 0) {
        return {IpAddress::from_ipv4(header.client_address)};
    }
    const auto mac = load<MacAddress>(header.hardware_address.data());
    if (link == LinkType::ethernet && header.hardware_type == ethernet_hardware && header.hardware_size == sizeof mac &&
        is_unicast(mac) && header.offered_address.value() != 0) {
        return {IpAddress::from_ipv4(header.offered_address), mac};
    }
    return everyone;
}

Buffer build_packet(const Message& message, const Envelope& envelope) {
    const UdpHeader udp{
        .source_port = server_port,
        .destination_port = message.is_request() ? server_port : client_port,
        .length = static_cast<std::uint16_t>(sizeof(UdpHeader) + sizeof(Header) + message.options.size())};
    Buffer datagram;
    append(datagram, bytes_of(udp));
    append(datagram, bytes_of(message.header));
    append(datagram, message.options);
    return build_ip(envelope, IpProtocol::udp, datagram);
}

}  // namespace isthmus::dhcp
