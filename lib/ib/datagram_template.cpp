#include "lib/ib/datagram_template.hpp"

#include "lib/net/ethernet.hpp"

namespace isthmus {

DatagramTemplate DatagramTemplate::for_roce(const GidKey& source, const AddressVector& to, const DatagramRoute& route) {
    DatagramTemplate result;
    result.type_ = source.network_type();
    result.prepend(bytes_of(Deth{route.qkey.value, route.source.value}));
    result.prepend(bytes_of(Bth{.opcode = Opcode::ud_send_only,
                                .partition_key = route.pkey.value,
                                .congestion_and_qpn = route.destination.value}));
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
        result.prepend(bytes_of(Grh{.version_class_flow = 6U << 28 | to.traffic_class << 20,
                                    .next_header = v1 ? Grh::next_is_bth : static_cast<std::uint8_t>(IpProtocol::udp),
                                    .hop_limit = to.hop_limit,
                                    .source = source.gid,
                                    .destination = to.gid}));
    }

    // On RoCE the service level is the VLAN priority.
    const EthernetAddressing ethernet{to.mac, source.mac, source.vlan, static_cast<std::uint8_t>(to.service_level & 7)};
    std::array<std::uint8_t, largest_ethernet_header> link{};
    ethernet.write(link.data(), ether_type);
    result.link_size_ = ethernet.header_size();
    result.prepend(Bytes{link}.first(result.link_size_));
    return result;
}

void DatagramTemplate::prepend(Bytes header) {
    size_ += header.size();
    std::copy(header.begin(), header.end(), bytes_.end() - size_);
}

}  // namespace isthmus
