// Recognises RoCE in an Ethernet frame, and reads its network header.
#pragma once

#include <isthmus/gid_table.hpp>

#include "lib/base/drop.hpp"
#include "lib/net/checksum.hpp"
#include "lib/net/ethernet.hpp"

namespace isthmus {

/// Offsets and sizes count from the network header.
struct NetworkHeader {
    Gid source;
    Gid destination;
    NetworkType type{};
    std::uint8_t bth_offset = 0;
    std::uint32_t packet_size = 0;  // through the ICRC; a frame may be padded beyond it
};

/// Whether `packet`, which follows an Ethernet header, is meant as RoCE, well-formed or not.
inline bool is_roce(EtherType type, Bytes packet) {
    const auto to_roce_port = [&](IpProtocol protocol, std::size_t udp_offset) {
        const auto* udp = header_at<UdpHeader>(packet, udp_offset);
        return protocol == IpProtocol::udp && udp != nullptr && udp->destination_port == Be16{roce_v2_udp_port};
    };
    if (const auto* ip = header_at<Ipv4Header>(packet); type == EtherType::ipv4 && ip != nullptr) {
        return (ip->fragment.value() & Ipv4Header::offset_bits) == 0 && to_roce_port(ip->protocol, ip->header_size());
    }
    if (const auto* ip = header_at<Ipv6Header>(packet); type == EtherType::ipv6 && ip != nullptr) {
        return to_roce_port(ip->protocol, sizeof *ip);
    }
    return type == EtherType::roce_v1;
}

/// For a packet that is_roce(). Whatever may change in flight, or differs between vendors, is accepted: TTL, DSCP,
/// ECN, flow label, IPv4 identification, UDP source port and checksum.
inline std::optional<Drop> read_network_header(EtherType type, Bytes packet, NetworkHeader& header) {
    const auto udp_agrees = [&](std::size_t ip_size) {
        return load<UdpHeader>(&packet[ip_size]).length.value() + ip_size == header.packet_size;
    };
    bool well_formed = false;
    if (type == EtherType::ipv4) {
        const auto& ip = *header_at<Ipv4Header>(packet);
        header = {ip.source_address().gid(), ip.destination_address().gid(), NetworkType::roce_v2_ipv4,
                  sizeof ip + sizeof(UdpHeader), ip.total_length.value()};
        well_formed = ip.version_and_length == Ipv4Header::without_options && !ip.is_fragment() &&
                      sum_of(ip).verifies() && udp_agrees(sizeof ip);
    } else {
        const auto* grh = header_at<Grh>(packet);
        if (grh == nullptr) {
            return Drop::roce_truncated;
        }
        const bool v1 = type == EtherType::roce_v1;
        header = {grh->source, grh->destination, v1 ? NetworkType::roce_v1 : NetworkType::roce_v2_ipv6,
                  static_cast<std::uint8_t>(sizeof *grh + (v1 ? 0 : sizeof(UdpHeader))),
                  static_cast<std::uint32_t>(sizeof *grh + grh->payload_length.value())};
        // An IPv4 GID in an IPv6 header would pass for the entry of another network type.
        well_formed = grh->version() == 6 && (v1 ? grh->next_header == Grh::next_is_bth
                                                 : udp_agrees(sizeof *grh) && !grh->destination.is_ipv4());
    }
    return well_formed ? std::nullopt : std::optional{Drop::roce_malformed};
}

/// The MAC that an EUI-64 link-local GID was made from.
inline std::optional<MacAddress> mac_in(const Gid& gid) {
    const auto& b = gid.bytes;
    const MacAddress mac{{static_cast<std::uint8_t>(b[8] ^ 2), b[9], b[10], b[13], b[14], b[15]}};
    return GidEntry::link_local(mac).key.gid == gid && !mac.is_multicast() ? std::optional{mac} : std::nullopt;
}

}  // namespace isthmus
