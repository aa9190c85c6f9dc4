#include "control/dhcp/relay.hpp"

#include <algorithm>

#include "control/config/dhcp_relay.hpp"
#include "control/ip/interface_settings.hpp"
#include "control/network.hpp"
#include "control/reload/settings.hpp"

namespace isthmus {
namespace {

// Servers such as dnsmasq name the relay as the clients' router, and that must be the address which fails over.
IpAddress relay_address_of(const Interface& interface) {
    const Prefix& first = *std::ranges::find_if(interface.addresses, &IpAddress::is_ipv4, &Prefix::address);
    const auto shared = std::ranges::find_if(interface.virtual_addresses,
                                             [&](const VirtualAddress& each) { return first.contains(each.address); });
    return shared != interface.virtual_addresses.end() ? shared->address : first.address;
}

}  // namespace

void DhcpRelay::list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const {
    list_interface_changes(running, next, report, "dhcp-relay", &config::Interface::dhcp_relay);
}

void DhcpRelay::apply(const config::Config& config) {
    const Interfaces& interfaces = network_.interfaces();
    std::map<InterfaceId, Agent> former = std::exchange(agents_, {});
    by_address_.clear();
    for (const auto& [id, settings] : settings_by_id(config, interfaces, &config::Interface::dhcp_relay)) {
        const std::vector<Server>& known = former[id].servers;
        for (const IpAddress& address : settings->servers) {
            const auto same = std::ranges::find(known, address, &Server::address);
            agents_[id].servers.push_back(same != known.end() ? *same : Server{address});
        }
        former.erase(id);
        on_interface_change(interfaces[id]);
    }
    for (const auto& [id, agent] : former) {
        set_duty(interfaces[id], false);
    }
}

void DhcpRelay::on_interface_change(const Interface& interface) {
    if (const auto agent = agents_.find(interface.id); agent != agents_.end()) {
        agent->second.address = relay_address_of(interface);
        by_address_[{interface.vrf, agent->second.address}] = interface.id;
        set_duty(interface, !interface.stands_by);
    }
}

void DhcpRelay::set_duty(const Interface& interface, bool relays) {
    if (interface.duties.relays_dhcp != relays) {
        network_.change_duties(interface.id, [&](Duties& duties) { duties.relays_dhcp = relays; });
    }
}

const Interface* DhcpRelay::interface_named_by(std::size_t vrf, const IpAddress& relay) const {
    const auto found = by_address_.find({vrf, relay});
    const Interface* const interface = found != by_address_.end() ? &network_.interfaces()[found->second] : nullptr;
    return interface != nullptr && interface->owns(relay) ? interface : nullptr;
}

// What concerns no relay is left to a DHCP server behind a host interface.
Reception DhcpRelay::receive(const Ingress& ingress, const IpPacket& packet) {
    if (agents_.empty() || !dhcp::is_for_server_port(packet)) {
        return {};
    }
    const Interface& interface = ingress.interface;
    const bool is_from_clients = interface.duties.relays_dhcp &&
                                 (packet.destination.is_limited_broadcast() || interface.owns(packet.destination));
    if (!is_from_clients && interface_named_by(interface.vrf, packet.destination) == nullptr) {
        return {};
    }
    const auto message = dhcp::parse_message(packet);
    if (!message) {
        return Reception::taken(Drop::dhcp_malformed);
    }
    if (!message->is_request()) {
        return Reception::taken(on_reply(ingress, packet, *message));
    }
    return is_from_clients ? Reception::taken(on_request(interface, *message)) : Reception{};
}

// A client that named one of our relays itself would have the answer sent into another partition.
std::optional<Drop> DhcpRelay::on_request(const Interface& clients, const dhcp::Message& request) {
    Agent& agent = agents_.at(clients.id);
    const auto passed = dhcp::pass_on(request, agent.address);
    if (!passed || interface_named_by(clients.vrf, request.relay()) != nullptr) {
        return Drop::dhcp_request_refused;
    }
    for (Server& server : agent.servers) {
        services_.channel.route(clients.id, EtherType::ipv4, wrap(*passed, agent.address, server.address));
        ++server.requests;
    }
    return std::nullopt;
}

std::optional<Drop> DhcpRelay::on_reply(const Ingress& ingress, const IpPacket& packet, const dhcp::Message& reply) {
    const Interface* const clients = interface_named_by(ingress.interface.vrf, reply.relay());
    if (clients == nullptr || packet.destination != reply.relay() || !leads_to(ingress.interface, packet.source)) {
        return Drop::dhcp_reply_refused;
    }
    std::vector<Server>& servers = agents_.at(clients->id).servers;
    const auto server = std::ranges::find(servers, packet.source, &Server::address);
    if (server == servers.end()) {
        return Drop::dhcp_reply_refused;
    }
    if (!clients->link->is_up()) {
        return Drop::interface_down;
    }
    deliver(*clients, reply);
    ++server->replies;
    return std::nullopt;
}

// Any host can write a server's address into a packet, but not choose where the packet arrives.
bool DhcpRelay::leads_to(const Interface& interface, const IpAddress& server) const {
    const NextHopGroup* const route = services_.tables.vrfs[interface.vrf].find(server.ipv4());
    return route != nullptr && std::ranges::count(route->hops, interface.id, &NextHop::interface) != 0;
}

void DhcpRelay::deliver(const Interface& clients, const dhcp::Message& reply) {
    const auto [address, mac] = dhcp::recipient_of(reply, clients.link->type());
    if (mac) {
        clients.link->send_to({*mac}, EtherType::ipv4, wrap(reply, reply.relay(), address));
    } else if (!address.is_limited_broadcast() && clients.is_on_link(address)) {
        services_.channel.deliver(Destination::neighbor(clients.id, address), EtherType::ipv4,
                                  wrap(reply, reply.relay(), address));
    } else {
        clients.link->send_to_whole_group(limited_broadcast, EtherType::ipv4,
                                          wrap(reply, reply.relay(), limited_broadcast));
    }
}

Buffer DhcpRelay::wrap(const dhcp::Message& message, const IpAddress& source, const IpAddress& destination) {
    return dhcp::build_packet(message,
                              {.source = source, .destination = destination, .identification = ++identification_});
}

}  // namespace isthmus
