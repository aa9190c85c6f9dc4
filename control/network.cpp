// The network between changes of the configuration: it follows its ports and links.
#include "control/network.hpp"

#include <algorithm>

#include "control/fabric.hpp"

namespace isthmus {
namespace {

// Held packets and fragments name their interface for up to 10 s.
constexpr Duration id_rest = std::chrono::seconds{30};

}  // namespace

Network::Network(EventLoop& loop, Dataplane& dataplane, std::vector<OpenPort>& ports)
    : dataplane_(dataplane),
      services_{loop, dataplane.tables(), dataplane.channel()},
      ports_(ports),
      interface_ids_(most_ids, id_rest),
      vrf_ids_(most_ids, id_rest),
      routes_(services_, interfaces_),
      neighbors_(services_, interfaces_),
      announcer_(loop, interfaces_),
      host_side_(services_, interfaces_, routes_),
      roles_(services_, *this) {}

Network::~Network() = default;

Result<> Network::open_fabrics(const config::Config& config) {
    for (std::size_t port = 0; port < ports_.size(); ++port) {
        if (!ports_[port].fabric) {
            continue;
        }
        auto opened = Fabric::open(services_, config.ports[port], ports_[port],
                                   [this, port] { tell_links(port, PortEvent::manager_change); });
        if (!opened) {
            return failure_of(opened);
        }
        fabrics_[port] = std::move(*opened);
    }
    return {};
}

void Network::on_port_event(std::size_t port, PortEvent event) {
    port_states_[port] = event == PortEvent::down ? event : PortEvent::active;
    if (fabrics_.contains(port)) {
        fabrics_.at(port)->on_port_event(event);
    }
    tell_links(port, event);
}

void Network::tell_links(std::size_t port, PortEvent event) {
    for (const Interface& interface : interfaces_) {
        if (interface.port == port) {
            interface.link->on_port_event(event);
        }
    }
}

FabricAdministrator* Network::administrator(std::size_t port) const {
    return fabrics_.contains(port) ? fabrics_.at(port)->administrator() : nullptr;
}

Connector* Network::connector(std::size_t port) const {
    return fabrics_.contains(port) ? &fabrics_.at(port)->manager() : nullptr;
}

Fabric& Network::fabric_of(const FabricPort& port) const {
    return *fabrics_.at(std::ranges::find(ports_, &port, [](const OpenPort& open) { return open.fabric.get(); }) -
                        ports_.begin());
}

void Network::on_connection_news(const FabricPort& port, const ConnectionNews& news) {
    fabric_of(port).manager().on_news(news);
}

void Network::on_work_done(const FabricPort& port, Qpn qpn, const WorkResult& result, Bytes payload) {
    fabric_of(port).manager().on_work_done(qpn, result, payload);
}

std::optional<Drop> Network::on_mad(const FabricPort& port, const ReceivedMad& received) {
    return fabric_of(port).on_mad(received);
}

void Network::close() {
    for (const auto& [port, fabric] : fabrics_) {
        fabric->close();
    }
}

bool Network::is_closed() const {
    return std::ranges::all_of(fabrics_, [](const auto& fabric) { return fabric.second->is_closed(); });
}

// New groups come first, so that an MGID which two of them share is never without an owner.
void Network::set_subscriptions(InterfaceId id, std::set<IpAddress> groups) {
    Interface& interface = interfaces_[id];
    for (const IpAddress& group : groups) {
        if (interface.subscriptions.erase(group) == 0) {
            interface.link->subscribe(group);
        }
    }
    for (const IpAddress& group : std::exchange(interface.subscriptions, std::move(groups))) {
        interface.link->unsubscribe(group);
    }
}

void Network::change_duties(InterfaceId id, const std::function<void(Duties&)>& change) {
    if (interfaces_.contains(id)) {
        change(interfaces_[id].duties);
        publish(interfaces_[id]);
    }
}

void Network::set_virtual_addresses(InterfaceId id, std::vector<VirtualAddress> addresses, bool stands_by) {
    Interface& interface = interfaces_[id];
    if (!interfaces_.contains(id) || (addresses == interface.virtual_addresses && stands_by == interface.stands_by)) {
        return;
    }
    const bool has_gained = std::ranges::any_of(addresses, [&](const VirtualAddress& each) {
        return !each.is_leaving && std::ranges::count(interface.virtual_addresses, each) == 0;
    });
    interface.virtual_addresses = std::move(addresses);
    interface.stands_by = stands_by;
    if (has_gained) {
        announcer_.start(id, Announcer::Subject::virtual_addresses);
    }
    roles_.on_interface_change(interface);
}

void Network::publish(const Interface& interface) {
    services_.tables.publish(interface.id, {.routes = &services_.tables.vrfs.at(interface.vrf),
                                            .vrf = static_cast<std::uint16_t>(interface.vrf),
                                            .mtu = interface.link->mtu(),
                                            .ipv6 = interface.has_address_in(Family::ipv6),
                                            .forwards = !interface.is_underlay,
                                            .is_ipoib = interface.link->type() == LinkType::ipoib,
                                            .open_to = interface.open_to,
                                            .duties = interface.duties});
}

void Network::on_link_change(const Interface& interface) {
    publish(interface);
    if (interface.link->is_up()) {
        announcer_.start(interface.id);
        announcer_.start(interface.id, Announcer::Subject::virtual_addresses);
    }
    routes_.reselect();
    host_side_.on_link_change(interface);
    roles_.on_interface_change(interface);
}

}  // namespace isthmus
