#include "cli/decode/framing.hpp"

namespace isthmus::decoder {
namespace {

std::optional<Framing> native(Bytes packet) {
    const auto* lrh = header_at<Lrh>(packet);
    if (lrh == nullptr || (lrh->next() != Lrh::Next::bth && lrh->next() != Lrh::Next::grh)) {
        return std::nullopt;
    }
    Framing framing{NetworkType::infiniband, sizeof(Lrh), lrh->packet_size(), std::nullopt, lrh};
    if (lrh->next() == Lrh::Next::grh) {
        framing.bth_offset += sizeof(Grh);
        if (const auto* grh = header_at<Grh>(packet, sizeof(Lrh))) {
            framing.addresses = {grh->source, grh->destination};
        }
    }
    return framing;
}

Framing roce_v1(Bytes packet) {
    // The EtherType alone identifies it. Without a GRH to read, it is at least as large as the smallest packet.
    Framing framing{NetworkType::roce_v1, sizeof(Grh), sizeof(Grh) + sizeof(Bth) + icrc_size};
    if (const auto* grh = header_at<Grh>(packet)) {
        framing.claimed_size = sizeof(Grh) + grh->payload_length.value();
        framing.addresses = {grh->source, grh->destination};
    }
    return framing;
}

template <class IpHeader>
std::optional<Framing> roce_v2(NetworkType type, const IpHeader& ip, Bytes packet) {
    const std::size_t udp_offset = std::max(ip.header_size(), sizeof ip);
    const auto* udp = header_at<UdpHeader>(packet, udp_offset);
    if (ip.protocol != IpProtocol::udp || udp == nullptr || udp->destination_port != roce_v2_udp_port) {
        return std::nullopt;
    }
    return Framing{
        .type = type,
        .bth_offset = udp_offset + sizeof(UdpHeader),
        .claimed_size = ip.packet_size(),
        .addresses = Addresses{ip.source_address().gid(), ip.destination_address().gid()},
        .udp = udp,
    };
}

std::optional<Framing> roce_v2_ipv4(Bytes packet) {
    const auto* ip = header_at<Ipv4Header>(packet);
    const bool starts_datagram = ip != nullptr && (ip->fragment.value() & Ipv4Header::offset_bits) == 0;
    return starts_datagram ? roce_v2(NetworkType::roce_v2_ipv4, *ip, packet) : std::nullopt;
}

std::optional<Framing> roce_v2_ipv6(Bytes packet) {
    const auto* ip = header_at<Ipv6Header>(packet);
    return ip != nullptr ? roce_v2(NetworkType::roce_v2_ipv6, *ip, packet) : std::nullopt;
}

}  // namespace

std::optional<Framing> find_framing(const LinkPayload& link) {
    const Bytes packet = link.data.bytes;
    if (link.start == LinkPayload::Start::lrh) {
        return native(packet);
    }
    switch (link.ether_type) {
    case EtherType::roce_v1:
        return roce_v1(packet);
    case EtherType::ipv4:
        return roce_v2_ipv4(packet);
    case EtherType::ipv6:
        return roce_v2_ipv6(packet);
    default:
        return std::nullopt;
    }
}

std::string address_text(NetworkType type, const Gid& gid) {
    return type == NetworkType::roce_v2_ipv4 ? to_string(IpAddress::from_gid(gid)) : to_string(gid);
}

}  // namespace isthmus::decoder
