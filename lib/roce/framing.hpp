// Recognises RoCE in an Ethernet frame, and reads its network header.
#pragma once

#include "lib/base/drop.hpp"
#include "lib/ib/network_header.hpp"
#include "lib/net/checksum.hpp"
#include "lib/net/ethernet.hpp"

namespace isthmus {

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

/// Writes the GID in two halves, which is how it is read back.
inline void set_to_ipv4(Gid& gid, Be32 ipv4) {
    store(gid.bytes.data(), std::uint64_t{0});
    store(&gid.bytes[8], ipv4_gid_suffix(ipv4));
}

/// For a packet that is_roce(). Whatever may change in flight, or differs between vendors, is accepted: TTL, DSCP,
/// ECN, flow label, IPv4 identification, UDP source port and checksum.
inline std::optional<Drop> read_network_header(const EthernetFrame& frame, Bytes packet, NetworkHeader& header) {
    const bool v1 = frame.type == EtherType::roce_v1;
    header.source_lid = {};
    header.destination.mac = frame.header->destination;
    header.destination.vlan = frame.vlan;
    header.destination.version = v1 ? RoceVersion::v1 : RoceVersion::v2;

    const auto udp_agrees = [&](std::size_t ip_size) {
        return header_at<UdpHeader>(packet, ip_size)->length.value() + ip_size == header.packet_size;
    };
    bool well_formed = false;
    if (frame.type == EtherType::ipv4) {
        const auto& ip = *header_at<Ipv4Header>(packet);
        set_to_ipv4(header.source, ip.source);
        set_to_ipv4(header.destination.gid, ip.destination);
        header.type = NetworkType::roce_v2_ipv4;
        header.bth_offset = sizeof ip + sizeof(UdpHeader);
        header.packet_size = ip.packet_size();
        well_formed = ip.version_and_length == Ipv4Header::without_options && !ip.is_fragment() &&
                      sum_of(ip).verifies() && udp_agrees(sizeof ip);
    } else {
        const auto* grh = header_at<Grh>(packet);
        if (grh == nullptr) {
            return Drop::transport_truncated;
        }
        header.source = grh->source;
        header.destination.gid = grh->destination;
        header.type = v1 ? NetworkType::roce_v1 : NetworkType::roce_v2_ipv6;
        header.bth_offset = sizeof *grh + (v1 ? 0 : sizeof(UdpHeader));
        header.packet_size = sizeof *grh + grh->payload_length.value();
        // An IPv4 GID in an IPv6 header would pass for the entry of another network type.
        well_formed = grh->version() == 6 && (v1 ? grh->next_header == Grh::next_is_bth
                                                 : udp_agrees(sizeof *grh) && !grh->destination.is_ipv4());
    }
    return well_formed ? std::nullopt : std::optional{Drop::transport_malformed};
}

/// The MAC that an EUI-64 link-local GID was made from.
inline std::optional<MacAddress> mac_in(const Gid& gid) {
    const auto& b = gid.bytes;
    const MacAddress mac{{static_cast<std::uint8_t>(b[8] ^ 2), b[9], b[10], b[13], b[14], b[15]}};
    return GidEntry::link_local(mac).key.gid == gid && !mac.is_multicast() ? std::optional{mac} : std::nullopt;
}

}  // namespace isthmus
