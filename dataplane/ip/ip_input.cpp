#include "dataplane/ip/proxy_requests.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/ip/vrrp_input.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/dhcp/relaying.hpp"
#include "lib/net/ip_checks.hpp"

namespace isthmus {
namespace {

bool is_for_dhcp_relay(Worker& worker, const Packet& packet) {
    if (!worker.tables().interface(packet.interface).duties.relays_dhcp) {
        return false;
    }
    const auto ip = parse_ip_head(head_of(packet.mbuf));
    return ip && ip->destination.is_limited_broadcast() && dhcp::is_for_server_port(*ip) && !ip->is_fragment;
}

/// OSPF goes on to the machine, so the access list applies. It may stand behind extension headers.
void receive_from_group(Worker& worker, const Packet& packet) {
    const auto ip = parse_ip_head(head_of(packet.mbuf));
    if ((ip && ip->protocol != IpProtocol::ospf) || ip_access(worker, packet)) {
        ip_local(worker, packet);
    }
}

/// Takes the packets whose addresses are not both ordinary. True if this one still goes on to routing.
bool admit_special(Worker& worker, Packet& packet, AddressKind source, AddressKind destination, IpProtocol protocol) {
    using enum AddressKind;
    if (source == invalid || source == group || (source == unspecified && destination != group)) {
        worker.drop(packet.mbuf, Drop::ip_bad_source);
    } else if (destination == invalid || destination == unspecified) {
        worker.drop(packet.mbuf, Drop::ip_bad_destination);
    } else if (destination == group && protocol == IpProtocol::vrrp) {
        vrrp_input(worker, packet);
    } else if (destination == group) {
        if (ip_multicast(worker, packet)) {
            return false;
        }
        // Of the rest, only neighbour discovery, IGMP, MLD and IPv6 echo concern us, and OSPF a host interface.
        if (protocol == IpProtocol::icmpv6 || protocol == IpProtocol::hop_by_hop || protocol == IpProtocol::igmp ||
            protocol == IpProtocol::ospf) {
            receive_from_group(worker, packet);
        } else if (is_for_dhcp_relay(worker, packet)) {
            worker.punt(EventClass::dhcp, event::Arrived{packet}, packet.mbuf);
        } else {
            worker.drop(packet.mbuf, Drop::not_forwarded);
        }
    } else if (destination == link_local && packet.type == EtherType::ipv6) {
        if (ip_access(worker, packet)) {
            ip_local(worker, packet);
        }
    } else {
        packet.link_scoped = true;
        return true;
    }
    return false;
}

template <class Header>
[[gnu::cold]] bool admit_by_addresses(Worker& worker, Packet& packet, const Header& ip) {
    const AddressKind source = kind_of(ip.source);
    const AddressKind destination = kind_of(ip.destination);
    return (source == AddressKind::ordinary && destination == AddressKind::ordinary) ||
           admit_special(worker, packet, source, destination, ip.protocol);
}

template <class Header>
bool admit(Worker& worker, Packet& packet, const Header& ip, std::uint64_t trusted_flags) {
    rte_mbuf* const mbuf = packet.mbuf;
    const auto fault = mbuf->data_len < sizeof ip
                           ? Drop::ip_truncated
                           : fault_in(ip, mbuf->data_len, mbuf->pkt_len, has_good_ip_checksum(mbuf, trusted_flags));
    if (fault) [[unlikely]] {
        worker.drop(mbuf, *fault);
        return false;
    }
    if (ip.packet_size() != mbuf->pkt_len) {
        truncate(mbuf, ip.packet_size());  // Ethernet pads short frames
    }
    return (is_plainly_ordinary(ip.source) && is_plainly_ordinary(ip.destination)) ||
           admit_by_addresses(worker, packet, ip);
}

/// Takes the packets that have the first one's interface and type, so that the later stages decide by those only once.
/// Returns the others. A flow's packets are all in one such share, and keep their order.
template <class Header>
std::span<Packet> input_like_first(Worker& worker, std::span<Packet> packets, std::uint64_t trusted_flags) {
    const InterfaceId interface = packets.front().interface;
    const std::uint32_t share = packets.front().interface_and_type();
    Burst<Packet> others;
    Burst<Admitted<Header>> space;
    auto admitted = space.appender();
    std::uint64_t bytes = 0;
    for (Packet& packet : packets) {
        if (packet.interface_and_type() != share) [[unlikely]] {
            others.push(packet);
            continue;
        }
        bytes += packet.mbuf->pkt_len;
        auto* const ip = data_of<Header>(packet.mbuf);
        if (admit(worker, packet, *ip, trusted_flags)) [[likely]] {
            Admitted<Header>& next = admitted.add();
            next.packet = &packet;
            next.ip = ip;
        }
    }
    worker.traffic(interface).received.add(packets.size() - others.size(), bytes);
    std::span all = admitted.finish();
    const InterfaceState& ingress = worker.tables().interface(interface);
    if constexpr (std::is_same_v<Header, Ipv6Header>) {
        if (ingress.duties.proxies_neighbors) [[unlikely]] {
            all = take_solicitations(worker, all);
        }
    }
    if (ingress.duties.guard && !all.empty()) {
        all = ip_access(worker, ingress, all);
    }
    if (!all.empty()) {
        ip_forward(worker, all);
    }
    return {packets.begin(), std::ranges::copy(others, packets.begin()).out};
}

[[gnu::cold]] void input_unroutable(Worker& worker, const Packet& packet) {
    worker.traffic(packet.interface).received.add(1, packet.mbuf->pkt_len);
    if (packet.type == EtherType::arp) {
        worker.punt(class_of_resolution(worker, packet), event::Arrived{packet}, packet.mbuf);
    } else {
        worker.drop(packet.mbuf, packet.type == EtherType::ipv6 ? Drop::ipv6_disabled : Drop::unknown_ether_type);
    }
}

}  // namespace

void ip_input(Worker& worker, std::span<Packet> packets, std::uint64_t trusted_flags) {
    while (!packets.empty()) {
        const Packet& first = packets.front();
        if (first.type == EtherType::ipv4) {
            packets = input_like_first<Ipv4Header>(worker, packets, trusted_flags);
        } else if (first.type == EtherType::ipv6 && worker.tables().interface(first.interface).ipv6) {
            packets = input_like_first<Ipv6Header>(worker, packets, trusted_flags);
        } else {
            input_unroutable(worker, first);
            packets = packets.subspan(1);
        }
    }
}

}  // namespace isthmus
