// The gateway's interfaces, routes and neighbours, kept in step with the links and with the configuration.
#pragma once

#include "control/host/host_side.hpp"
#include "control/neighbor/announcer.hpp"
#include "control/neighbor/neighbors.hpp"
#include "control/ports.hpp"
#include "control/roles.hpp"
#include "lib/base/id_pool.hpp"

namespace isthmus {

class Connector;
class Fabric;
class FabricAdministrator;

class Network {
public:
    /// Of interfaces, and of VRFs: those that can be configured, the underlays, and room for the ones that rest.
    static constexpr std::size_t most_ids = 16384;

    /// The way from the network as it is to a blueprint, which must outlive it.
    struct Plan : Places {
        const Blueprint& blueprint;
        RouteChange routes;
        HostSide::Parts host_parts;
    };

    Network(EventLoop& loop, Dataplane& dataplane, std::vector<OpenPort>& ports);
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    ~Network();

    /// Once the ports are open, and before the first plan.
    Result<> open_fabrics(const config::Config& config);
    /// Changes nothing. Whatever can go wrong does so here, so apply() cannot fail. Starting is a change from nothing.
    Result<Plan> plan(const config::Config& config, const Blueprint& blueprint);
    /// In the same turn of the event loop. The routes are left to change_routes().
    void apply(const config::Config& config, Plan& plan);
    /// A slice of them. False when the plan has been carried out, and another may be made.
    bool change_routes(Plan& plan) { return plan.routes.advance(routes_, plan); }
    /// The last one that was applied, without its routes.
    const Blueprint& blueprint() const { return blueprint_; }

    void on_port_event(std::size_t port, PortEvent event);
    /// Returns why the MAD was of no use.
    std::optional<Drop> on_mad(const FabricPort& port, const ReceivedMad& received);
    void on_connection_news(const FabricPort& port, const ConnectionNews& news);
    void on_work_done(const FabricPort& port, Qpn qpn, const WorkResult& result, Bytes payload);
    /// Starts to give up what the fabrics hold for us.
    void close();
    bool is_closed() const;

    /// Replaces the operator's list of the groups that an interface receives.
    void set_subscriptions(InterfaceId id, std::set<IpAddress> groups);

    /// Tells the workers. An interface that has been removed is left as it is.
    void change_duties(InterfaceId id, const std::function<void(Duties&)>& change);

    /// Announces the new ones, and tells the roles. An interface that has been removed is left as it is.
    void set_virtual_addresses(InterfaceId id, std::vector<VirtualAddress> addresses, bool stands_by);
    Announcer& announcer() { return announcer_; }

    const Interfaces& interfaces() const { return interfaces_; }
    /// The names of the configured VRFs, by their places in Tables::vrfs. The other places are the underlays'.
    const std::map<std::size_t, std::string>& vrfs() const { return vrfs_; }
    /// Null unless the port is InfiniBand.
    FabricAdministrator* administrator(std::size_t port) const;
    /// Null on an Ethernet port.
    Connector* connector(std::size_t port) const;
    Routes& routes() { return routes_; }
    const Routes& routes() const { return routes_; }
    const HostStack& host_stack() const { return host_side_.stack(); }
    Roles& roles() { return roles_; }
    const Roles& roles() const { return roles_; }
    Neighbors& neighbors() { return neighbors_; }
    const Neighbors& neighbors() const { return neighbors_; }

private:
    /// An interface as it was last drawn.
    struct Standing {
        InterfaceId id{};
        std::size_t position = 0;  // in blueprint_
    };

    // network.cpp
    Fabric& fabric_of(const FabricPort& port) const;
    void tell_links(std::size_t port, PortEvent event);
    void publish(const Interface& interface);
    void on_link_change(const Interface& interface);

    // network_plan.cpp
    Result<> check_room(const Places& places) const;
    Result<> check_queue_pairs(const config::Config& config, const Blueprint& blueprint, const Places& places) const;

    // network_change.cpp
    void add_vrfs(Plan& plan);
    void remove_vrfs(const Plan& plan);
    void remove_interfaces(const Plan& plan);
    void remove_interface(Interface& interface, const Blueprint::Interface& drawn);
    void add_interfaces(Plan& plan);
    std::unique_ptr<Link> make_link(const Interface& interface, const Blueprint::Interface& drawn);
    void change_interface(Interface& interface, const Blueprint::Interface& before, const Blueprint::Interface& drawn);
    void set_addresses(Interface& interface, const std::vector<Prefix>& addresses);

    Dataplane& dataplane_;
    Services services_;
    std::vector<OpenPort>& ports_;
    std::map<std::size_t, PortEvent> port_states_;            // active or down, for the links that come later
    std::map<std::size_t, std::unique_ptr<Fabric>> fabrics_;  // by port; they outlive the links
    Blueprint blueprint_;
    std::map<std::string, Standing> standing_;       // by key
    std::map<std::string, std::size_t> vrf_places_;  // with the underlays'
    std::map<std::size_t, std::string> vrfs_;
    IdPool interface_ids_;
    IdPool vrf_ids_;
    Interfaces interfaces_;
    Routes routes_;
    Neighbors neighbors_;
    Announcer announcer_;
    HostSide host_side_;
    Roles roles_;
};

}  // namespace isthmus
