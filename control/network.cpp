#include "control/network.hpp"

#include <algorithm>
#include <numeric>

#include "control/connection/manager.hpp"
#include "control/host/host_interface.hpp"
#include "control/host/kernel_routes.hpp"
#include "control/infiniband/fabric_administrator.hpp"
#include "control/ipoib/ipoib_link.hpp"
#include "control/roce/kernel_underlay.hpp"
#include "control/roce/local_administrator.hpp"
#include "control/roce/underlay_link.hpp"
#include "dataplane/verbs/verbs_port.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus {
namespace {

constexpr std::uint8_t link_local_length = 64;

Prefix derived_link_local(Bytes port, const std::string& name) {
    Buffer identity(name.begin(), name.end());
    append(identity, port);
    return {stable_link_local(identity), link_local_length};
}

EthernetLink::Settings ethernet_settings(const Interface& interface, VlanId vlan, MacAddress mac, std::uint16_t mtu) {
    const auto report_source = [&interface](const IpAddress& group) {
        const IpAddress any_link_local{{0xfe, 0x80}};
        return interface.source_for(group.is_ipv4() ? group : any_link_local)
            .value_or(IpAddress::unspecified(group.family()));
    };
    return {{vlan, mac, interface.id}, mtu, report_source};
}

// A MAC is widened with ff:ff, to differ from the GUID that Soft-RoCE derives from the same one.
Guid guid_of(Bytes identity) {
    std::array<std::uint8_t, sizeof(Guid)> bytes{0, 0, 0, 0xff, 0xff};
    std::ranges::copy(identity.first(3), bytes.begin());
    std::ranges::copy_backward(identity.subspan(3), bytes.end());
    return {load<Be64>(bytes.data()).value()};
}

}  // namespace

std::size_t Network::most_underlays(const config::Config& config) {
    return std::transform_reduce(config.ports.begin(), config.ports.end(), std::size_t{0}, std::plus{},
                                 [](const config::Port& port) { return port.gids.size(); });
}

Network::Network(const Services& services, const config::Config& config, const std::vector<OpenPort>& ports)
    : services_(services),
      config_(config),
      ports_(ports),
      routes_(services, interfaces_),
      neighbors_(services, interfaces_,
                 {config.neighbor_cache.size, config.neighbor_cache.reachable_time,
                  config.neighbor_cache.retransmit_time, config.neighbor_cache.stale_time}),
      announcer_(services.loop, interfaces_),
      next_vrf_(config.vrfs.size()) {}

Network::~Network() = default;

Result<> Network::build() {
    // Configured interfaces come first, so that their ids are their places in the configuration.
    for (const config::Vrf& vrf : config_.vrfs) {
        vrfs_.emplace(vrfs_.size(), vrf.name);
    }
    std::vector<InterfaceId> order;
    for (const config::Interface& configured : config_.interfaces) {
        order.push_back(static_cast<InterfaceId>(order.size()));
        add_interface(configured);
    }
    std::vector<Underlays> underlays;
    for (std::size_t port = 0; port < ports_.size(); ++port) {
        administrators_.push_back(make_administrator(port));
        auto added = add_underlays(port);
        if (!added) {
            return failure_of(added);
        }
        managers_.push_back(make_manager(port, *added));
        underlays.push_back(std::move(*added));
    }
    // Configured QPNs are taken before any is chosen.
    std::ranges::stable_partition(order, [&](InterfaceId id) {
        const auto& ipoib = config_.interfaces[static_cast<std::size_t>(id)].ipoib;
        return ipoib && ipoib->qpn;
    });
    for (const InterfaceId id : order) {
        if (auto added = add_link(id, underlays[interfaces_[id].port]); !added) {
            return added;
        }
    }
    for (const Interface& interface : interfaces_) {
        if (!interface.is_underlay) {
            activate(interface);
            const config::Interface& configured = config_.interfaces[static_cast<std::size_t>(interface.id)];
            add_neighbors(interface, configured);
            set_subscriptions(interface.id, configured.multicast);
        }
    }
    add_routes();
    return open_host_stack();
}

Result<> Network::open_host_stack() {
    for (const config::Interface& configured : config_.interfaces) {
        if (const std::string& name = configured.host_interface; !name.empty()) {
            auto opened = HostInterface::open(host_stack_, name);
            if (!opened) {
                return tl::unexpected(error_at(config_, configured.position, "host interface " + name, opened.error()));
            }
            host_interfaces_.emplace_back(std::move(*opened))->follow(*interfaces_.find(configured.name));
        }
    }
    for (std::size_t index = 0; index < config_.vrfs.size(); ++index) {
        if (const config::Vrf& vrf = config_.vrfs[index]; vrf.kernel_table) {
            auto opened = KernelRoutes::open(host_stack_, routes_, *vrf.kernel_table, index);
            if (!opened) {
                return tl::unexpected(error_at(config_, vrf.position, "VRF " + vrf.name, opened.error()));
            }
            kernel_routes_.push_back(std::move(*opened));
        }
    }
    return {};
}

// In the order of their prefixes, each route finds what it needs of the tables in the CPU's cache.
void Network::add_routes() {
    std::vector<std::pair<Routes::Key, const config::Route*>> sorted;
    sorted.reserve(config_.routes.size());
    for (const config::Route& route : config_.routes) {
        sorted.push_back({{static_cast<std::uint16_t>(route.vrf), route.to}, &route});
    }
    std::ranges::sort(sorted);  // those of one prefix keep their order, by their addresses
    for (const auto& [key, route] : sorted) {
        std::vector<NextHop> hops;
        for (const config::NextHop& hop : route->next_hops) {
            hops.push_back(routes_.next_hop(static_cast<InterfaceId>(hop.interface), hop.via));
        }
        routes_.add(key.vrf, key.to, Routes::Type::configured, route->metric, std::move(hops));
    }
}

void Network::on_port_event(std::size_t port, PortEvent event) {
    if (administrators_[port]) {
        administrators_[port]->on_port_event(event);
    }
    if (const auto underlay = kernel_underlays_.find(port); underlay != kernel_underlays_.end()) {
        underlay->second->on_port_event();
    }
    if (managers_[port]) {
        managers_[port]->on_port_event(event);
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

Connector* Network::connector(std::size_t port) const {
    return managers_.at(port).get();
}

std::size_t Network::index_of(const FabricPort& port) const {
    return std::ranges::find(ports_, &port, [](const OpenPort& open) { return open.fabric.get(); }) - ports_.begin();
}

void Network::on_connection_news(const FabricPort& port, const ConnectionNews& news) {
    managers_.at(index_of(port))->on_news(news);
}

void Network::on_work_done(const FabricPort& port, Qpn qpn, const WorkResult& result, Bytes payload) {
    managers_.at(index_of(port))->on_work_done(qpn, result, payload);
}

std::optional<Drop> Network::on_mad(const FabricPort& port, const ReceivedMad& received) {
    if (received.mad.management_class == ManagementClass::connection) {
        return managers_.at(index_of(port))->on_mad(received);
    }
    return administrators_.at(index_of(port))->session().on_mad(received.origin.lid, received.mad);
}

void Network::close() {
    for (const auto& manager : managers_) {
        if (manager) {
            manager->close();
        }
    }
    for (const auto& administrator : administrators_) {
        if (administrator) {
            administrator->close();
        }
    }
}

bool Network::is_closed() const {
    const auto has_closed = [](const auto& part) { return !part || part->is_closed(); };
    return std::ranges::all_of(managers_, has_closed) && std::ranges::all_of(administrators_, has_closed);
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

std::shared_ptr<FabricAdministrator> Network::make_administrator(std::size_t port) {
    if (!ports_[port].is_infiniband()) {
        return nullptr;
    }
    return std::make_shared<FabricAdministrator>(services_.loop, config_.ports[port].name, *ports_[port].fabric,
                                                 ports_[port].gids.front(),
                                                 [this, port] { tell_links(port, PortEvent::manager_change); });
}

std::unique_ptr<ConnectionManager> Network::make_manager(std::size_t port, const Underlays& underlays) const {
    const OpenPort& open = ports_[port];
    const config::Port& configured = config_.ports[port];
    if (!open.fabric) {
        return nullptr;
    }
    const auto mtu = [&open, &configured] {
        if (open.is_infiniband()) {
            return open.fabric->query_port().value_or(PortInfo{}).mtu;
        }
        return open.verbs != nullptr ? open.verbs->mtu() : ib_mtu_within(configured.mtu);
    };
    const auto has_entry = [&open](GidIndex entry) {
        return open.verbs == nullptr || open.verbs->mirror().locate(entry).has_value();
    };
    // Only our own underlays have interfaces: an adapter's always asks the kernel.
    std::map<GidIndex, InterfaceId> links;
    for (const Interface& interface : interfaces_) {
        for (const auto& [entry, underlay] : underlays) {
            if (dynamic_cast<const Underlay*>(interface.link.get()) == underlay) {
                links[entry] = interface.id;
            }
        }
    }
    const auto knows_mac = [this, links](GidIndex entry, const IpAddress& next_hop) {
        return links.contains(entry) && neighbors_.find({links.at(entry), next_hop}).has_value();
    };
    return std::make_unique<ConnectionManager>(
        services_.loop, *open.fabric,
        ConnectionManager::Settings{configured.name, guid_of(open.identity()), configured.faults.first_psn, underlays,
                                    knows_mac, mtu, has_entry, [this](Drop reason) { services_.count_drop(reason); }});
}

void Network::add_interface(const config::Interface& configured) {
    Interface& interface = interfaces_.add({.id = static_cast<InterfaceId>(&configured - config_.interfaces.data()),
                                            .name = configured.name,
                                            .port = configured.port,
                                            .vrf = configured.vrf,
                                            .vlan = configured.vlan,
                                            .addresses = configured.addresses});
    if (configured.link_local_address) {
        interface.addresses.push_back({*configured.link_local_address, link_local_length});
    } else if (configured.ipv6) {
        interface.addresses.push_back(derived_link_local(ports_[configured.port].identity(), configured.name));
    }
    if (configured.ipoib) {
        for (const std::size_t other : configured.ipoib->forward_to) {
            interface.open_to.push_back(static_cast<InterfaceId>(other));
        }
    }
}

Result<Network::Underlays> Network::add_underlays(std::size_t port) {
    if (ports_[port].is_infiniband()) {
        return Underlays{};
    }
    if (ports_[port].verbs == nullptr) {
        return add_own_underlays(port);
    }
    return KernelUnderlay::open(services_.loop, config_.ports[port].name, *ports_[port].verbs)
        .map([&](std::unique_ptr<KernelUnderlay> opened) {
            Underlays underlays;
            for (const GidIndex entry : ports_[port].gids) {
                underlays[entry] = opened.get();
            }
            kernel_underlays_[port] = std::move(opened);
            return underlays;
        });
}

Network::Underlays Network::add_own_underlays(std::size_t port) {
    const std::vector<config::GidEntry>& entries = config_.ports[port].gids;
    // Unless it is used, the default entry keeps quiet: the underlay may have no IPv6.
    const bool default_is_used = std::ranges::any_of(config_.interfaces, [&](const config::Interface& interface) {
        return interface.port == port && interface.ipoib && std::ranges::count(interface.ipoib->gids, 0) != 0;
    });
    std::map<std::pair<VlanId, MacAddress>, std::vector<const config::GidEntry*>> by_link;
    for (const config::GidEntry& entry : entries) {
        if (entry.address || default_is_used) {
            by_link[{entry.vlan, entry.mac.value_or(ports_[port].ethernet->device().mac())}].push_back(&entry);
        }
    }
    Underlays underlays;
    for (const auto& [link, sharing] : by_link) {
        UnderlayLink& underlay = add_underlay(port, sharing);
        for (const config::GidEntry* entry : sharing) {
            underlays[ports_[port].gids[entry - entries.data()]] = &underlay;
        }
    }
    return underlays;
}

UnderlayLink& Network::add_underlay(std::size_t port, const std::vector<const config::GidEntry*>& entries) {
    EthernetPort& ethernet = *ports_[port].ethernet;
    const MacAddress& port_mac = ethernet.device().mac();
    const GidKey key = entries.front()->on_port(port_mac).key;
    Interface& interface =
        interfaces_.add({.id = static_cast<InterfaceId>(config_.interfaces.size() + next_vrf_ - vrfs_.size()),
                         .name = config_.ports[port].name + "/" + entries.front()->name,
                         .port = port,
                         .vrf = next_vrf_++,
                         .is_underlay = true});
    for (const config::GidEntry* entry : entries) {
        const Prefix address =
            entry->address.value_or(Prefix{IpAddress::from_gid(entry->on_port(port_mac).key.gid), link_local_length});
        if (!interface.owns(address.address)) {
            interface.addresses.push_back(address);
        }
    }
    if (interface.has_address_in(Family::ipv6) &&
        std::ranges::none_of(interface.addresses, &IpAddress::is_link_local, &Prefix::address)) {
        interface.addresses.push_back(derived_link_local(key.mac.bytes, interface.name));
    }

    auto link = std::make_unique<UnderlayLink>(
        services_, ethernet, ethernet_settings(interface, key.vlan, key.mac, config_.ports[port].mtu),
        [this, id = interface.id](const IpAddress& next_hop) { neighbors_.resolve({id, next_hop}); });
    UnderlayLink& underlay = *link;
    interface.link = std::move(link);
    activate(interface);
    for (const config::GidEntry* entry : entries) {
        for (const auto& [address, mac] : entry->neighbors) {
            neighbors_.add_permanent({interface.id, address}, {mac});
        }
        if (entry->gateway) {
            routes_.add(interface.vrf, {IpAddress::unspecified(entry->gateway->family()), 0}, Routes::Type::configured,
                        0, {routes_.next_hop(interface.id, entry->gateway)});
        }
    }
    return underlay;
}

Result<> Network::add_link(InterfaceId id, const Underlays& underlays) {
    Interface& interface = interfaces_[id];
    const config::Interface& configured = config_.interfaces[static_cast<std::size_t>(id)];
    const OpenPort& port = ports_[interface.port];
    if (!configured.ipoib) {
        interface.link = std::make_unique<EthernetLink>(
            services_, *port.ethernet,
            ethernet_settings(interface, configured.vlan, port.ethernet->device().mac(), configured.mtu));
        return {};
    }
    const config::Ipoib& ipoib = *configured.ipoib;
    auto queue_pair = port.ipoib->create_queue_pair(id, ipoib.qpn);
    if (!queue_pair) {
        return tl::unexpected(
            error_at(config_, configured.position, "interface " + configured.name, queue_pair.error()));
    }
    IpoibLink::Settings settings{.mtu_limit = configured.mtu,
                                 .send_only_time = ipoib.send_only_time,
                                 .has_own_qkey = ipoib.has_own_qkey,
                                 .connector = ipoib.is_connected ? connector(interface.port) : nullptr,
                                 .connection_limit = ipoib.connection_limit,
                                 .connection_idle_time = ipoib.connection_idle_time};
    Underlays own_underlays;
    for (const std::size_t entry : ipoib.gids) {
        settings.entries.push_back(port.gids[entry]);
        if (const auto underlay = underlays.find(port.gids[entry]); underlay != underlays.end()) {
            own_underlays.insert(*underlay);
        }
    }
    for (const config::Peer& peer : ipoib.peers) {
        settings.peers.push_back({peer.qpn.value, peer.gid});
    }
    std::shared_ptr<SubnetAdministrator> administrator = administrators_[interface.port];
    if (!administrator) {
        administrator = std::make_shared<LocalAdministrator>(
            services_.loop, *port.fabric,
            LocalAdministrator::Settings{ipoib.qkey, ipoib.ib_mtu, ipoib.traffic_class, ipoib.group_range,
                                         own_underlays});
    }
    auto link = std::make_unique<IpoibLink>(Attachment{services_, interface.name, id, *port.ipoib,
                                                       std::move(*queue_pair), std::move(administrator), ipoib.pkey},
                                            std::move(settings));
    for (const auto& [entry, underlay] : own_underlays) {
        underlay->add_holder(link->paths(), entry, *port.fabric->gids().find(entry));
    }
    interface.link = std::move(link);
    return {};
}

void Network::activate(const Interface& interface) {
    Link& link = *interface.link;
    link.on_change = [this, &interface] { on_link_change(interface); };
    publish(interface);
    routes_.add_addresses(interface);
    if (interface.has_address_in(Family::ipv6)) {
        link.subscribe(all_nodes);
        if (!interface.is_underlay) {
            link.subscribe(all_routers);
        }
    }
    for (const Prefix& own : interface.addresses) {
        if (!own.address.is_ipv4()) {
            link.subscribe(solicited_node_group(own.address));
        }
    }
}

void Network::add_neighbors(const Interface& interface, const config::Interface& configured) {
    for (const auto& [address, link_address] : configured.neighbors) {
        // The configuration has been checked for this.
        neighbors_.add_permanent({interface.id, address}, interface.link->locate(link_address).value());
    }
}

void Network::publish(const Interface& interface) {
    services_.tables.publish(interface.id, {.routes = &services_.tables.vrfs.at(interface.vrf),
                                            .mtu = interface.link->mtu(),
                                            .ipv6 = interface.has_address_in(Family::ipv6),
                                            .forwards = !interface.is_underlay,
                                            .is_ipoib = interface.link->type() == LinkType::ipoib,
                                            .open_to = interface.open_to});
}

void Network::on_link_change(const Interface& interface) {
    publish(interface);
    if (interface.link->is_up()) {
        announcer_.start(interface.id);
    }
    routes_.reselect();
    if (HostInterface* const host = host_stack_.find(interface.id)) {
        host->follow(interface);
    }
}

}  // namespace isthmus
