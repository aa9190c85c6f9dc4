#include "lib/ib/header_template.hpp"

#include <algorithm>

namespace isthmus {

HeaderTemplate::HeaderTemplate(NetworkType type, const DatagramRoute& route) : type_(type) {
    prepend(bytes_of(Deth{route.qkey.value, route.source.value}));
    prepend(bytes_of(Bth{.opcode = Opcode::ud_send_only,
                         .partition_key = route.pkey.value,
                         .congestion_and_qpn = route.destination.value}));
}

HeaderTemplate HeaderTemplate::for_roce(const GidKey& source, const AddressVector& to, const DatagramRoute& route) {
    HeaderTemplate result{source.network_type(), route};
    if (source.version == RoceVersion::v2) {
        // The checksum stays zero, as adapters leave it: the ICRC covers the packet.
        result.prepend(bytes_of(UdpHeader{.destination_port = roce_v2_udp_port}));
    }

    EtherType ether_type = EtherType::ipv4;
    if (result.type_ == NetworkType::roce_v2_ipv4) {
        const Ipv4Header ip{.tos = to.traffic_class,
                            .fragment = Ipv4Header::dont_fragment,
                            .hop_limit = to.hop_limit,
                            .protocol = IpProtocol::udp,
                            .source = IpAddress::from_gid(source.gid).ipv4(),
                            .destination = IpAddress::from_gid(to.gid).ipv4()};
        result.ipv4_checksum_ = sum_of(ip).field();
        result.prepend(bytes_of(ip));
    } else {
        const bool v1 = source.version == RoceVersion::v1;
        ether_type = v1 ? EtherType::roce_v1 : EtherType::ipv6;
        result.prepend_grh(source.gid, to, v1 ? Grh::next_is_bth : static_cast<std::uint8_t>(IpProtocol::udp));
    }

    // On RoCE the service level is the VLAN priority.
    result.prepend_ethernet({to.mac, source.mac, source.vlan, static_cast<std::uint8_t>(to.service_level & 7)},
                            ether_type);
    return result;
}

HeaderTemplate HeaderTemplate::for_lab(const MacAddress& mac, const Gid& source, Lid source_lid,
                                       const AddressVector& to, const DatagramRoute& route) {
    HeaderTemplate result{NetworkType::infiniband, route};
    const bool global = to.gid.is_multicast() || to.hop_limit != 0;
    if (global) {
        result.prepend_grh(source, to, Grh::next_is_bth);
    }
    const auto next = static_cast<unsigned>(global ? Lrh::Next::grh : Lrh::Next::bth);
    result.prepend(bytes_of(Lrh{.level_and_next = static_cast<std::uint8_t>(to.service_level << 4 | next),
                                .dlid = to.lid.value,
                                .slid = source_lid.value}));
    result.prepend_ethernet({broadcast_mac, mac}, EtherType::lab_packet);
    return result;
}

void HeaderTemplate::prepend_grh(const Gid& source, const AddressVector& to, std::uint8_t next_header) {
    prepend(bytes_of(Grh{.version_class_flow = 6U << 28 | to.traffic_class << 20 | to.flow_label,
                         .next_header = next_header,
                         .hop_limit = to.hop_limit,
                         .source = source,
                         .destination = to.gid}));
}

void HeaderTemplate::prepend_ethernet(const EthernetAddressing& ethernet, EtherType type) {
    std::array<std::uint8_t, largest_ethernet_header> link{};
    ethernet.write(link.data(), type);
    link_size_ = ethernet.header_size();
    prepend(Bytes{link}.first(link_size_));
}

void HeaderTemplate::prepend(Bytes header) {
    size_ += header.size();
    std::ranges::copy(header, bytes_.end() - size_);
}

}  // namespace isthmus
