#include <algorithm>

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/checksum.hpp"
#include "lib/net/flow.hpp"

namespace isthmus {
namespace {

/// Ends a packet that has no next hop, or may not be forwarded at all.
[[gnu::cold]] void terminate(Worker& worker, const Packet& packet, const InterfaceState& ingress,
                             const NextHopGroup* route) {
    const bool transit = packet.origin != Origin::local;
    if (transit && route != nullptr && route->kind == NextHopGroup::Kind::local) {
        ip_local(worker, packet);
    } else if (transit && (!ingress.forwards || packet.origin == Origin::link_group)) {
        worker.drop(packet.mbuf, Drop::not_for_us);
    } else if (route == nullptr) {
        worker.reject(packet, Drop::no_route, IcmpError::no_route);
    } else if (route->kind != NextHopGroup::Kind::forward) {
        worker.drop(packet.mbuf, Drop::not_forwarded);
    } else if (packet.type == EtherType::ipv6) {
        worker.reject(packet, Drop::beyond_scope, IcmpError::beyond_scope);
    } else {
        worker.drop(packet.mbuf, Drop::beyond_scope);
    }
}

const NextHop& choose_hop(const NextHopGroup& route, const Packet& packet) {
    if (route.hops.size() == 1) [[likely]] {
        return route.hops.front();
    }
    // The high bits, because the low ones choose the underlay's path.
    return route.hops[std::uint64_t{flow_hash(packet.type, head_of(packet.mbuf))} * route.hops.size() >> 32];
}

/// A router joins partitions, so it does so only where it was told to.
bool is_closed(const InterfaceState& ingress, const NextHop& hop) {
    return ingress.is_ipoib && hop.is_ipoib && std::ranges::count(ingress.open_to, hop.interface) == 0;
}

template <class Header>
bool forward(Worker& worker, const Packet& packet, Destination& neighbor) {
    auto& ip = *data_of<Header>(packet.mbuf);
    const InterfaceState& ingress = worker.tables().interface(packet.interface);
    const NextHopGroup* const route = ingress.routes->find(ip.destination);
    const bool transit = packet.origin != Origin::local;
    if (route == nullptr || route->kind != NextHopGroup::Kind::forward ||
        (transit && (!ingress.forwards || packet.link_scoped || packet.origin == Origin::link_group))) [[unlikely]] {
        terminate(worker, packet, ingress, route);
        return false;
    }
    const NextHop& hop = choose_hop(*route, packet);
    // Our own replies may go back where the request came from, but must not carry its bytes any further.
    if (is_closed(ingress, hop) && (transit || hop.interface != packet.interface)) [[unlikely]] {
        worker.reject(packet, Drop::partition_closed, IcmpError::prohibited);
        return false;
    }
    if (transit) [[likely]] {
        if (ip.hop_limit <= 1) [[unlikely]] {
            worker.reject(packet, Drop::ttl_exceeded, IcmpError::time_exceeded);
            return false;
        }
        decrement_hop_limit(ip);
    }
    neighbor =
        hop.via ? Destination::neighbor(hop.interface, *hop.via) : Destination::neighbor(hop.interface, ip.destination);
    return true;
}

}  // namespace

void ip_forward(Worker& worker, std::span<Packet> packets) {
    Burst<Destination> neighbors;
    for (const Packet& packet : packets) {
        Destination& neighbor = neighbors.add();
        if (packet.type == EtherType::ipv4 ? forward<Ipv4Header>(worker, packet, neighbor)
                                           : forward<Ipv6Header>(worker, packet, neighbor)) [[likely]] {
            keep(packets, neighbors.size() - 1, packet);
        } else {
            neighbors.pop();
        }
    }
    ip_output(worker, packets.first(neighbors.size()), neighbors);
}

}  // namespace isthmus
