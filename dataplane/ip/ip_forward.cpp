#include <algorithm>

#include "dataplane/ip/equal_cost.hpp"
#include "dataplane/ip/partitions.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/checksum.hpp"
#include "lib/net/flow.hpp"

namespace isthmus {
namespace {

IpAddress destination_of(const Packet& packet) {
    return packet.type == EtherType::ipv4 ? IpAddress::from_ipv4(data_of<Ipv4Header>(packet.mbuf)->destination)
                                          : data_of<Ipv6Header>(packet.mbuf)->destination;
}

/// Takes a packet that has no next hop, or none yet, or may not be forwarded at all.
[[gnu::cold, gnu::noinline]] void terminate(Worker& worker, const Packet& packet, const InterfaceState& ingress,
                                            const NextHopGroup* route) {
    const bool transit = packet.origin != Origin::local;
    if (transit && route != nullptr && route->kind == NextHopGroup::Kind::local) {
        ip_local(worker, packet);
    } else if (transit && (!ingress.forwards || packet.origin == Origin::link_group)) {
        worker.drop(packet.mbuf, Drop::not_for_us);
    } else if (route == nullptr) {
        worker.reject(packet, Drop::no_route, IcmpError::no_route);
    } else if (route->kind == NextHopGroup::Kind::blackhole) {
        worker.drop(packet.mbuf, Drop::route_blackhole);
    } else if (route->kind == NextHopGroup::Kind::unreachable) {
        worker.reject(packet, Drop::route_unreachable, IcmpError::host_unreachable);
    } else if (route->kind == NextHopGroup::Kind::prohibit) {
        worker.reject(packet, Drop::route_prohibit, IcmpError::prohibited);
    } else if (route->kind == NextHopGroup::Kind::search && !packet.link_scoped) {
        worker.holds().hold(Destination::sought(ingress.vrf, destination_of(packet)), packet);
    } else if (route->kind != NextHopGroup::Kind::forward && route->kind != NextHopGroup::Kind::search) {
        worker.drop(packet.mbuf, Drop::not_forwarded);
    } else if (packet.type == EtherType::ipv6) {
        worker.reject(packet, Drop::beyond_scope, IcmpError::beyond_scope);
    } else {
        worker.drop(packet.mbuf, Drop::beyond_scope);
    }
}

[[gnu::noinline]] const NextHop& choose_by_flow(const NextHopGroup& route, const Packet& packet) {
    return route.hops[hop_of_flow(flow_hash(packet.type, head_of(packet.mbuf)), route.hops.size())];
}

const NextHop& choose_hop(const NextHopGroup& route, const Packet& packet) {
    return route.hops.begin() + 1 == route.hops.end() ? route.hops.front() : choose_by_flow(route, packet);
}

/// Between IPoIB interfaces. Our own replies may go back where the request came from, but must not carry its bytes any
/// further.
[[gnu::noinline]] bool refuse_if_closed(Worker& worker, const InterfaceState& ingress, const Packet& packet,
                                        InterfaceId egress) {
    const bool is_closed =
        !is_open_to(ingress, egress) && (packet.origin != Origin::local || egress != packet.interface);
    if (is_closed) {
        worker.reject(packet, Drop::partition_closed, IcmpError::prohibited);
    }
    return is_closed;
}

}  // namespace

template <class Header>
[[gnu::flatten]] void ip_forward(Worker& worker, std::span<Admitted<Header>> packets) {
    const InterfaceState& ingress = worker.tables().interface(packets.front().packet->interface);
    const bool transit = packets.front().packet->origin != Origin::local;
    const bool from_ipoib = ingress.is_ipoib;
    ingress.routes->find_each(packets, [](const Admitted<Header>& each) -> auto& { return each.ip->destination; });
    if (transit && !ingress.forwards) [[unlikely]] {
        for (const Admitted<Header>& each : packets) {
            terminate(worker, *each.packet, ingress, each.route);
        }
        return;
    }

    const auto is_refused = [&](const Packet& packet, InterfaceId egress) {
        return worker.tables().interface(egress).is_ipoib && refuse_if_closed(worker, ingress, packet, egress);
    };
    const auto pass_hop = [&](const Packet& packet, Header& ip) {
        if (transit) [[likely]] {
            if (ip.hop_limit <= 1) [[unlikely]] {
                worker.reject(packet, Drop::ttl_exceeded, IcmpError::time_exceeded);
                return false;
            }
            decrement_hop_limit(ip);
        }
        return true;
    };
    Burst<Routed> space;
    auto routed = space.appender();
    for (const Admitted<Header>& each : packets) {
        const Packet* const packet = each.packet;
        const NextHopGroup* const route = each.route;
        Header* const ip = each.ip;
        const Endpoint* const endpoint = route != nullptr ? route->endpoint.get() : nullptr;
        const bool forwards = endpoint != nullptr || (route != nullptr && route->kind == NextHopGroup::Kind::forward);
        if (!forwards || (!packet->is_plain_unicast() && transit)) [[unlikely]] {
            terminate(worker, *packet, ingress, route);
        } else if (endpoint != nullptr) {
            // The endpoint may be on its way into the cache, so it is read only if need be.
            if (!(from_ipoib && is_refused(*packet, endpoint->interface)) && pass_hop(*packet, *ip)) [[likely]] {
                Routed& next = routed.add();
                next.packet = packet;
                next.endpoint = endpoint;
            }
        } else if (const NextHop& hop = choose_hop(*route, *packet);
                   !(from_ipoib && is_refused(*packet, hop.interface)) && pass_hop(*packet, *ip)) [[likely]] {
            Routed& next = routed.add();
            next.packet = packet;
            next.endpoint = nullptr;
            next.neighbor = hop.via ? Destination::neighbor(hop.interface, *hop.via)
                                    : Destination::neighbor(hop.interface, ip->destination);
        }
    }
    ip_output(worker, routed.finish());
}

template void ip_forward(Worker& worker, std::span<Admitted<Ipv4Header>> packets);
template void ip_forward(Worker& worker, std::span<Admitted<Ipv6Header>> packets);

void ip_forward(Worker& worker, const Packet& packet) {
    const auto forward = [&]<class Header>(Header* ip) {
        Admitted<Header> only{&packet, ip, nullptr};
        ip_forward<Header>(worker, {&only, 1});
    };
    if (packet.type == EtherType::ipv4) {
        forward(data_of<Ipv4Header>(packet.mbuf));
    } else {
        forward(data_of<Ipv6Header>(packet.mbuf));
    }
}

}  // namespace isthmus
