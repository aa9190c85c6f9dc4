#include "dataplane/ip/group_copies.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/multicast/group_messages.hpp"
#include "lib/net/checksum.hpp"

namespace isthmus {
namespace {

/// Queries about one group, and the older reports, are sent to that group.
bool manages_groups(const Packet& packet, IpProtocol protocol) {
    if (protocol != IpProtocol::hop_by_hop && protocol != IpProtocol::icmpv6) {
        return protocol == IpProtocol::igmp;
    }
    const auto ip = parse_ip(head_of(packet.mbuf));
    return ip && (is_group_query(*ip) || is_group_report(*ip));
}

/// Moves the first `size` bytes into a buffer that no other packet shares. False if none is free.
bool unshare_head(rte_mbuf*& mbuf, std::size_t size, rte_mempool* spare) {
    rte_mbuf* const rest = mbuf;
    if (!add_first_segment(mbuf, spare)) {
        return false;
    }
    mbuf->data_len = std::min<std::size_t>(size, rest->data_len);
    std::memcpy(data_of(mbuf), data_of(rest), mbuf->data_len);
    pull(rest, mbuf->data_len);
    if (rest->data_len == 0) {  // no device takes an empty segment
        mbuf->next = rest->next;
        --mbuf->nb_segs;
        rte_pktmbuf_free_seg(rest);
    }
    return true;
}

void send_through(Worker& worker, const Packet& packet, const GroupCopy& copy, const GroupOutlet& outlet,
                  const IpAddress& group) {
    if (outlet.endpoint) {
        output(worker, packet, *outlet.endpoint);
    } else {
        output(worker, packet, carrier_of(worker.tables(), copy, outlet, group));
    }
}

/// The last outlet gets the packet itself, so one that has a single way out is not cloned at all.
void replicate(Worker& worker, const Packet& packet, std::span<const GroupCopy> copies, const IpAddress& group) {
    const GroupCopy* last_copy = nullptr;
    const GroupOutlet* last_outlet = nullptr;
    for (const GroupCopy& copy : copies) {
        if (copy.refusal) {
            continue;
        }
        for (const GroupOutlet& outlet : copy.egress->outlets) {
            if (last_copy != nullptr) {
                Packet replica = packet;
                replica.mbuf = rte_pktmbuf_clone(packet.mbuf, worker.spare());
                if (replica.mbuf == nullptr) {
                    worker.count_drop(Drop::no_buffer);
                } else {
                    send_through(worker, replica, *last_copy, *last_outlet, group);
                }
            }
            last_copy = &copy;
            last_outlet = &outlet;
        }
    }
    if (last_copy == nullptr) {
        worker.drop(packet.mbuf, Drop::interface_down);
    } else {
        send_through(worker, packet, *last_copy, *last_outlet, group);
    }
}

/// The side of a source in a shared subnet is not known until somebody looks for it.
void seek_source(Worker& worker, InterfaceId interface, const IpAddress& source) {
    const InterfaceState& ingress = worker.tables().interface(interface);
    if (const NextHopGroup* const route = ingress.routes->find_either(source);
        route != nullptr && route->kind == NextHopGroup::Kind::search) {
        std::ignore =
            worker.tell_control(EventClass::miss, event::Miss{Destination::sought(ingress.vrf, source), true});
    }
}

template <class Header>
bool forward(Worker& worker, Packet packet, const GroupRoutes& routes) {
    const Header& ip = *data_of<Header>(packet.mbuf);
    const GroupPacket about{packet.interface, ip.source_address(), ip.destination_address(), ip.hop_limit};
    if (!is_routable_group(about.group) || manages_groups(packet, ip.protocol)) {
        return false;
    }
    if (!ip_access(worker, packet)) {
        return true;
    }
    Burst<GroupCopy> copies;
    if (const auto refusal = choose_copies(worker.tables(), routes, about, copies)) {
        if (refusal == Drop::wrong_ingress) {
            seek_source(worker, packet.interface, ip.source_address());
        }
        worker.drop(packet.mbuf, *refusal);
        return true;
    }
    // Another interface of the port may have been given the same bytes. The ports go along, for the flow hash.
    if (!is_writable(packet.mbuf) && !unshare_head(packet.mbuf, ip.header_size() + sizeof(UdpHeader), worker.spare())) {
        worker.drop(packet.mbuf, Drop::no_buffer);
        return true;
    }
    decrement_hop_limit(*data_of<Header>(packet.mbuf));
    packet.origin = Origin::link_group;
    replicate(worker, packet, copies, about.group);
    return true;
}

}  // namespace

bool ip_multicast(Worker& worker, const Packet& packet) {
    const GroupRoutes* const routes = worker.tables().interface(packet.interface).duties.group_routes.get();
    return routes != nullptr && (packet.type == EtherType::ipv4 ? forward<Ipv4Header>(worker, packet, *routes)
                                                                : forward<Ipv6Header>(worker, packet, *routes));
}

}  // namespace isthmus
