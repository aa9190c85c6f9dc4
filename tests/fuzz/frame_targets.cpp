// The receive path in each framing, and the protocols that ride on IP.
#include "lib/ipoib/mgid.hpp"
#include "lib/net/link_address.hpp"
#include "tests/fuzz/mending.hpp"
#include "tests/fuzz/site.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::fuzz {
namespace {

/// Each step is a frame. With choice 7 nothing is mended, and `type` is not put in.
bool play_frames(Bytes input, Device device, std::optional<EtherType> type) {
    return Site::play(input, [&](Site& site, Step& step) {
        if (step.choice != 7) {
            if (const EthernetFrame frame = parse_ethernet(step.bytes); frame && type) {
                store(&step.bytes[frame.header_size - sizeof(Be16)], to_wire(*type));
            }
            mend_frame(step.bytes, step.keeps_lengths);
        }
        site.receive(device, std::move(step.bytes), step.shape);
    });
}

/// Each step is an IP packet or ARP, and its choice is the link. `steer` keeps it to the target's protocol.
bool play_packets(Bytes input, void (*steer)(MutableBytes packet)) {
    return Site::play(input, [&](Site& site, Step& step) {
        steer(step.bytes);
        mend_ip(step.bytes, step.keeps_lengths);
        const unsigned version = step.bytes.empty() ? 0 : step.bytes[0] >> 4;
        const EtherType type = version == 4 ? EtherType::ipv4 : version == 6 ? EtherType::ipv6 : EtherType::arp;
        const auto on_ethernet = [&](Device device, MacAddress to, VlanId vlan) {
            const auto ip = parse_ip_head(step.bytes);
            to = ip && !ip->destination.is_unicast() ? multicast_mac(ip->destination) : to;
            site.receive(device, ethernet_frame({to, Site::host_mac, vlan}, type, step.bytes), step.shape);
        };
        const auto on_ipoib = [&](Device device, Qpn qpn, Pkey pkey) {
            const Buffer message = join({bytes_of(IpoibHeader{to_wire(type)}), step.bytes});
            Buffer transport = datagram({0x49}, qpn, default_ipoib_qkey, message);
            store(&transport[offsetof(Bth, partition_key)], Be16{pkey.value});
            site.receive_transport(device, transport, step.shape);
        };
        const std::array<std::function<void()>, 8> links{
            [&] { on_ethernet(lan, Site::lan_mac, {}); },
            [&] { on_ethernet(lan, Site::lan_mac, {10}); },
            [&] { on_ethernet(lan, Site::lan_mac, {20}); },
            [&] { on_ipoib(ib, {0x48}, default_pkey); },
            [&] { on_ipoib(ib, {0x20}, {0x8001}); },
            [&] { on_ipoib(roce, {0x44}, default_pkey); },
            [&] { on_ethernet(roce, {{2, 0, 0, 0, 1, 1}}, {}); },
            [&] { on_ethernet(roce, {{2, 0, 0, 0, 1, 1}}, {6}); },
        };
        links.at(step.choice)();
    });
}

void set_protocol(MutableBytes packet, IpProtocol in_ipv4, std::optional<IpProtocol> in_ipv6) {
    if (packet.size() >= sizeof(Ipv4Header) && packet[0] >> 4 == 4) {
        store(&packet[offsetof(Ipv4Header, protocol)], in_ipv4);
    } else if (packet.size() >= sizeof(Ipv6Header) && packet[0] >> 4 == 6 && in_ipv6) {
        store(&packet[offsetof(Ipv6Header, protocol)], *in_ipv6);
    }
}

}  // namespace

bool fuzz_ethernet(Bytes input) {
    return play_frames(input, lan, std::nullopt);
}

bool fuzz_roce_v1(Bytes input) {
    return play_frames(input, roce, EtherType::roce_v1);
}

bool fuzz_roce_v2_ipv4(Bytes input) {
    return play_frames(input, roce, EtherType::ipv4);
}

bool fuzz_roce_v2_ipv6(Bytes input) {
    return play_frames(input, roce, EtherType::ipv6);
}

bool fuzz_infiniband(Bytes input) {
    return play_frames(input, ib, EtherType::lab_packet);
}

bool fuzz_neighbors(Bytes input) {
    return play_packets(input, [](MutableBytes packet) { set_protocol(packet, IpProtocol::icmp, std::nullopt); });
}

bool fuzz_dhcp(Bytes input) {
    return play_packets(input, [](MutableBytes packet) { set_protocol(packet, IpProtocol::udp, IpProtocol::udp); });
}

bool fuzz_vrrp(Bytes input) {
    return play_packets(input, [](MutableBytes packet) { set_protocol(packet, IpProtocol::vrrp, IpProtocol::vrrp); });
}

bool fuzz_groups(Bytes input) {
    return play_packets(input,
                        [](MutableBytes packet) { set_protocol(packet, IpProtocol::igmp, IpProtocol::hop_by_hop); });
}

}  // namespace isthmus::fuzz
