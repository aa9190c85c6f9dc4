#include "lib/net/ip_packet.hpp"

#include <algorithm>
#include <utility>

#include "lib/net/checksum.hpp"

namespace isthmus {
namespace {

constexpr std::size_t smallest_message = 8;

std::size_t checksum_offset(IpProtocol protocol) {
    return protocol == IpProtocol::udp || protocol == IpProtocol::vrrp ? 6 : 2;
}

// All but ICMP and IGMP include a pseudo-header.
Checksum sum_message(const IpAddress& source, const IpAddress& destination, IpProtocol protocol, Bytes message) {
    Checksum sum;
    if (!source.is_ipv4() || (protocol != IpProtocol::icmp && protocol != IpProtocol::igmp)) {
        sum.add(source.wire()).add(destination.wire());
        sum.add(Be16{static_cast<std::uint16_t>(message.size())});
        sum.add(Be16{static_cast<std::uint16_t>(protocol)});
    }
    return sum.add(message);
}

template <class Header>
std::optional<IpPacket> parse_fixed(Bytes bytes) {
    const auto* ip = header_at<Header>(bytes);
    if (ip == nullptr || ip->header_size() < sizeof *ip || ip->packet_size() < ip->header_size() ||
        ip->header_size() > bytes.size()) {
        return std::nullopt;
    }
    const Bytes whole = bytes.first(std::min(ip->packet_size(), bytes.size()));
    return IpPacket{.whole = whole,
                    .source = ip->source_address(),
                    .destination = ip->destination_address(),
                    .hop_limit = ip->hop_limit,
                    .protocol = ip->protocol,
                    .protocol_offset = offsetof(Header, protocol),
                    .payload = whole.subspan(ip->header_size())};
}

std::optional<IpPacket> parse_ipv4(Bytes bytes) {
    auto packet = parse_fixed<Ipv4Header>(bytes);
    if (packet) {
        const auto& ip = *header_at<Ipv4Header>(bytes);
        packet->traffic_class = ip.tos;
        packet->is_fragment = ip.is_fragment();
        packet->is_later_fragment = (ip.fragment.value() & Ipv4Header::offset_bits) != 0;
    }
    return packet;
}

std::optional<IpPacket> parse_ipv6(Bytes bytes) {
    auto packet = parse_fixed<Ipv6Header>(bytes);
    if (!packet || packet->source.is_ipv4() || packet->destination.is_ipv4()) {
        return std::nullopt;
    }
    packet->traffic_class = header_at<Ipv6Header>(bytes)->version_class_flow.value() >> 20;
    while (is_extension(packet->protocol) && !packet->is_later_fragment) {
        const Bytes extension = packet->payload;
        const bool is_fragment = packet->protocol == IpProtocol::ipv6_fragment;
        const std::size_t size = is_fragment || extension.size() < 2 ? 8 : 8 * (extension[1] + 1);
        if (extension.size() < size) {
            return std::nullopt;
        }
        if (is_fragment) {
            const unsigned offset_and_more = load<Be16>(&extension[2]).value() & 0xfff9;
            packet->is_fragment |= offset_and_more != 0;
            packet->is_later_fragment = offset_and_more > 1;
        }
        packet->protocol = IpProtocol{extension[0]};
        packet->protocol_offset = extension.data() - bytes.data();
        packet->payload = extension.subspan(size);
    }
    return packet;
}

Buffer ipv4_header(const Envelope& envelope, IpProtocol protocol, std::size_t payload_size) {
    struct {
        Ipv4Header ip;
        std::array<std::uint8_t, 4> router_alert{0x94, 4, 0, 0};
    } header;
    header.ip = {.tos = envelope.traffic_class,
                 .identification = envelope.identification,
                 .hop_limit = envelope.hop_limit,
                 .protocol = protocol,
                 .source = envelope.source.ipv4(),
                 .destination = envelope.destination.ipv4()};
    header.ip.version_and_length += envelope.router_alert ? 1 : 0;
    header.ip.total_length = header.ip.header_size() + payload_size;
    set_checksum(header.ip);
    const Bytes bytes = bytes_of(header).first(header.ip.header_size());
    return {bytes.begin(), bytes.end()};
}

Buffer ipv6_header(const Envelope& envelope, IpProtocol protocol, std::size_t payload_size) {
    const std::array<std::uint8_t, 8> router_alert{static_cast<std::uint8_t>(protocol), 0, 5, 2, 0, 0, 1, 0};
    const Bytes extension = envelope.router_alert ? Bytes{router_alert} : Bytes{};
    const Ipv6Header ip{.version_class_flow = 6U << 28 | envelope.traffic_class << 20,
                        .payload_length = static_cast<std::uint16_t>(extension.size() + payload_size),
                        .protocol = envelope.router_alert ? IpProtocol::hop_by_hop : protocol,
                        .hop_limit = envelope.hop_limit,
                        .source = envelope.source,
                        .destination = envelope.destination};
    Buffer header(bytes_of(ip).begin(), bytes_of(ip).end());
    append(header, extension);
    return header;
}

}  // namespace

void append(Buffer& buffer, Bytes bytes) {
    std::ranges::copy(bytes, std::back_inserter(buffer));
}

bool IpPacket::has_valid_message() const {
    return !is_fragment && payload.size() >= smallest_message &&
           sum_message(source, destination, protocol, payload).verifies();
}

bool is_extension(IpProtocol protocol) {
    using enum IpProtocol;
    return protocol == hop_by_hop || protocol == ipv6_routing || protocol == ipv6_fragment || protocol == ipv6_options;
}

std::optional<IpPacket> parse_ip_head(Bytes head) {
    switch (head.empty() ? 0 : head[0] >> 4) {
    case 4:
        return parse_ipv4(head);
    case 6:
        return parse_ipv6(head);
    default:
        return std::nullopt;
    }
}

std::optional<IpPacket> parse_ip(Bytes packet) {
    const auto ip = parse_ip_head(packet);
    const auto is_whole = [&](const auto* header) { return header->packet_size() <= packet.size(); };
    return ip && (ip->source.is_ipv4() ? is_whole(header_at<Ipv4Header>(packet))
                                       : is_whole(header_at<Ipv6Header>(packet)))
               ? ip
               : std::nullopt;
}

Buffer build_ip(const Envelope& envelope, IpProtocol protocol, Bytes message) {
    Buffer packet = (envelope.source.is_ipv4() ? ipv4_header : ipv6_header)(envelope, protocol, message.size());
    append(packet, message);
    const MutableBytes payload = MutableBytes{packet}.last(message.size());
    std::uint8_t* const field = &payload[checksum_offset(protocol)];
    store(field, Be16{});
    const Be16 checksum = sum_message(envelope.source, envelope.destination, protocol, payload).field();
    store(field, protocol == IpProtocol::udp && checksum.value() == 0 ? Be16{0xffff} : checksum);  // zero means none
    return packet;
}

std::vector<Buffer> fragment_ipv6(Bytes packet, std::size_t mtu, std::uint32_t identification) {
    if (packet.size() <= mtu) {
        return {Buffer(packet.begin(), packet.end())};
    }
    struct {
        Ipv6Header ip;
        IpProtocol protocol;
        std::uint8_t reserved;
        Be16 offset_and_more;
        Be32 identification;
    } header{.ip = load<Ipv6Header>(packet.data()), .identification = identification};
    header.protocol = std::exchange(header.ip.protocol, IpProtocol::ipv6_fragment);

    const Bytes payload = packet.subspan(sizeof(Ipv6Header));
    const std::size_t step = (mtu - sizeof header) / 8 * 8;
    std::vector<Buffer> fragments;
    for (std::size_t offset = 0; offset < payload.size(); offset += step) {
        const Bytes piece = payload.subspan(offset, std::min(step, payload.size() - offset));
        header.ip.payload_length = sizeof header - sizeof(Ipv6Header) + piece.size();
        header.offset_and_more = offset | (offset + step < payload.size() ? 1 : 0);
        append(fragments.emplace_back(bytes_of(header).begin(), bytes_of(header).end()), piece);
    }
    return fragments;
}

}  // namespace isthmus
