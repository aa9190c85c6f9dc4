#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/ip_checks.hpp"

namespace isthmus {
namespace {

/// Takes the packets whose addresses are not both ordinary. True if this one still goes on to routing.
[[gnu::cold]] bool admit_special(Worker& worker, Packet& packet, AddressKind source, AddressKind destination,
                                 IpProtocol protocol) {
    using enum AddressKind;
    if (source == invalid || source == group || (source == unspecified && destination != group)) {
        worker.drop(packet.mbuf, Drop::ip_bad_source);
    } else if (destination == invalid || destination == unspecified) {
        worker.drop(packet.mbuf, Drop::ip_bad_destination);
    } else if (destination == group) {
        // Only neighbour discovery, IGMP, MLD and IPv6 echo concern us.
        if (protocol == IpProtocol::icmpv6 || protocol == IpProtocol::hop_by_hop || protocol == IpProtocol::igmp) {
            ip_local(worker, packet);
        } else {
            worker.drop(packet.mbuf, Drop::not_forwarded);
        }
    } else if (destination == link_local && packet.type == EtherType::ipv6) {
        ip_local(worker, packet);
    } else {
        packet.link_scoped = true;
        return true;
    }
    return false;
}

template <class Header>
bool admit(Worker& worker, Packet& packet) {
    rte_mbuf* const mbuf = packet.mbuf;
    const auto* ip = header_at<Header>(head_of(mbuf));
    if (const auto fault = ip == nullptr ? Drop::ip_truncated : fault_in(*ip, mbuf->data_len, mbuf->pkt_len)) {
        worker.drop(mbuf, *fault);
        return false;
    }
    if (ip->packet_size() != mbuf->pkt_len) {
        truncate(mbuf, ip->packet_size());  // Ethernet pads short frames
    }
    const AddressKind source = kind_of(ip->source);
    const AddressKind destination = kind_of(ip->destination);
    return (source == AddressKind::ordinary && destination == AddressKind::ordinary) ||
           admit_special(worker, packet, source, destination, ip->protocol);
}

bool admit(Worker& worker, Packet& packet) {
    switch (packet.type) {
    [[likely]] case EtherType::ipv4:
        return admit<Ipv4Header>(worker, packet);
    case EtherType::ipv6:
        if (worker.tables().interface(packet.interface).ipv6) {
            return admit<Ipv6Header>(worker, packet);
        }
        worker.drop(packet.mbuf, Drop::ipv6_disabled);
        return false;
    case EtherType::arp:
        worker.punt(EventClass::resolution, event::Arrived{packet}, packet.mbuf);
        return false;
    default:
        worker.drop(packet.mbuf, Drop::unknown_ether_type);
        return false;
    }
}

}  // namespace

void ip_input(Worker& worker, std::span<Packet> packets) {
    std::size_t kept = 0;
    for (Packet& packet : packets) {
        worker.traffic(packet.interface).received.add(1, packet.mbuf->pkt_len);
        if (admit(worker, packet)) [[likely]] {
            keep(packets, kept++, packet);
        }
    }
    ip_forward(worker, packets.first(kept));
}

}  // namespace isthmus
