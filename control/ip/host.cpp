#include "control/ip/host.hpp"

#include "control/host/host_stack.hpp"
#include "control/probe/pinger.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

/// In a subnet that several interfaces share, a stranger may be on any of them, and routing has to find it.
bool is_neighbor(const Neighbors& neighbors, const Interface& interface, const IpAddress& address) {
    return interface.is_on_link(address) &&
           (!interface.duties.proxies_neighbors || address.is_link_local() || neighbors.find({interface.id, address}));
}

}  // namespace

std::optional<Drop> Host::receive(const Ingress& ingress, const IpPacket& packet) {
    // Workers match the other addresses by their routes.
    if (packet.destination.is_link_local() && !ingress.interface.owns(packet.destination)) {
        return Drop::not_for_us;
    }
    if (packet.is_fragment) {
        return Drop::reassembly_failed;
    }
    if (pinger_.take(ingress.interface, packet)) {
        return std::nullopt;
    }
    if (is_discovery(packet)) {
        return responder_.on_discovery(ingress, packet);
    }
    if (is_group_query(packet)) {
        const auto query = parse_group_query(packet);
        if (!query) {
            return Drop::icmp_malformed;
        }
        ingress.interface.link->on_group_query(packet.family(), *query);
        return std::nullopt;
    }
    if (is_echo_request(packet)) {
        return on_echo_request(ingress, packet);
    }
    if (const HostInterface* const way = machine_.way_in(ingress.interface, packet)) {
        return machine_.deliver(*way, ingress.interface, packet);
    }
    if (!packet.destination.is_unicast()) {
        return Drop::not_forwarded;
    }
    refuse(ingress, packet);
    return Drop::no_listener;
}

void Host::report(const Ingress& ingress, const IpPacket& offender, IcmpError error, std::uint16_t mtu) {
    if (ingress.origin == Origin::local) {
        machine_.report(ingress.interface, offender, error, mtu);
        return;
    }
    const auto source = interfaces_.source_for(ingress.interface, offender.source);
    if (source && (error == IcmpError::too_big ? may_report_too_big(offender) : may_report(offender))) {
        reply(ingress, offender.source, build_icmp_error(error, offender, *source, ++identification_, mtu));
    }
}

std::optional<Drop> Host::on_echo_request(const Ingress& ingress, const IpPacket& request) {
    if (!request.has_valid_message()) {
        return Drop::icmp_malformed;
    }
    std::optional<IpAddress> source = request.destination;
    if (request.destination.is_multicast()) {
        const bool ours =
            request.destination == all_nodes || (request.destination == all_routers && !ingress.interface.is_underlay);
        source = ours ? ingress.interface.source_for(request.source) : std::nullopt;
    }
    if (!source || !request.source.is_unicast()) {
        return Drop::not_forwarded;
    }
    reply(ingress, request.source, build_echo_reply(request, *source, ++identification_));
    return std::nullopt;
}

// This is what ends a traceroute to the gateway.
void Host::refuse(const Ingress& ingress, const IpPacket& packet) {
    if (packet.is_icmp() || packet.protocol == IpProtocol::ipv6_no_next || ingress.origin != Origin::link_unicast ||
        !may_report(packet) || !refusals_.admit(EventLoop::now())) {
        return;
    }
    const bool has_ports = packet.protocol == IpProtocol::udp || packet.protocol == IpProtocol::tcp;
    const IcmpError error = has_ports ? IcmpError::port_unreachable : IcmpError::protocol_unreachable;
    reply(ingress, packet.source, build_icmp_error(error, packet, packet.destination, ++identification_));
}

// We keep no path MTUs, so beyond the link only IPv6's minimum is safe. IPv4 is fragmented on the way.
void Host::reply(const Ingress& ingress, const IpAddress& to, Bytes packet) {
    if (to.is_ipv4()) {
        send_back(ingress, to, packet);
        return;
    }
    const std::uint16_t link_mtu = is_neighbor(neighbors_, ingress.interface, to) ? mtu_towards(ingress, to) : 0;
    for (const Buffer& fragment : fragment_ipv6(packet, std::max(link_mtu, ipv6_minimum_mtu), ++identification_)) {
        send_back(ingress, to, fragment);
    }
}

// An endpoint counts only if send_back() will use it.
std::uint16_t Host::mtu_towards(const Ingress& ingress, const IpAddress& neighbor) const {
    const Interface& interface = ingress.interface;
    const Endpoint* const endpoint = tables_.endpoints.find(Destination::neighbor(interface.id, neighbor));
    const auto known = neighbors_.find({interface.id, neighbor});
    return endpoint != nullptr && known && known->entry == ingress.entry ? endpoint->mtu : interface.link->safe_mtu();
}

/// The neighbour on this interface that a packet for `to` would go to, if it is known.
std::optional<Station> Host::next_station(const Interface& interface, const IpAddress& to) const {
    if (interface.is_on_link(to)) {
        return neighbors_.find({interface.id, to});
    }
    const RouteTable& routes = tables_.vrfs[interface.vrf];
    const NextHopGroup* const route = routes.find_either(to);
    for (const NextHop& hop : route != nullptr ? route->hops : std::vector<NextHop>{}) {
        if (hop.interface == interface.id) {
            return neighbors_.find({interface.id, hop.via.value_or(to)});
        }
    }
    return std::nullopt;
}

// A request is answered where it came in, even if another interface has the same subnet or another entry leads back.
void Host::send_back(const Ingress& ingress, const IpAddress& to, Bytes packet) {
    const Interface& interface = ingress.interface;
    const EtherType type = ether_type_of(to.family());
    const auto known = next_station(interface, to);
    if (known && known->entry != ingress.entry && interface.link->reaches({known->address, ingress.entry})) {
        interface.link->send_to({known->address, ingress.entry}, type, packet);
    } else if (is_neighbor(neighbors_, interface, to)) {
        channel_.deliver(Destination::neighbor(interface.id, to), type, packet);
    } else {
        channel_.route(interface.id, type, packet);
    }
}

}  // namespace isthmus
