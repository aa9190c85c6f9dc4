// The gateway's interfaces, routes and neighbours, built from the configuration and kept in step with the links.
#pragma once

#include "control/host/host_stack.hpp"
#include "control/ip/routes.hpp"
#include "control/neighbor/announcer.hpp"
#include "control/neighbor/neighbors.hpp"
#include "control/ports.hpp"

namespace isthmus {

class ConnectionManager;
class Connector;
class FabricAdministrator;
class KernelUnderlay;
class Underlay;
class UnderlayLink;

class Network {
public:
    /// Each GID entry may need an interface and a VRF for its underlay.
    static std::size_t most_underlays(const config::Config& config);

    Network(const Services& services, const config::Config& config, const std::vector<OpenPort>& ports);

    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    ~Network();

    Result<> build();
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

    const Interfaces& interfaces() const { return interfaces_; }
    /// The names of the configured VRFs, by their places in Tables::vrfs. The other places are the underlays'.
    const std::map<std::size_t, std::string>& vrfs() const { return vrfs_; }
    /// Null unless the port is InfiniBand.
    const std::shared_ptr<FabricAdministrator>& administrator(std::size_t port) const {
        return administrators_.at(port);
    }
    /// Null on an Ethernet port.
    Connector* connector(std::size_t port) const;
    Routes& routes() { return routes_; }
    const Routes& routes() const { return routes_; }
    const HostStack& host_stack() const { return host_stack_; }
    Neighbors& neighbors() { return neighbors_; }
    const Neighbors& neighbors() const { return neighbors_; }

private:
    using Underlays = std::map<GidIndex, Underlay*>;

    void tell_links(std::size_t port, PortEvent event);
    void add_interface(const config::Interface& configured);
    std::shared_ptr<FabricAdministrator> make_administrator(std::size_t port);
    std::unique_ptr<ConnectionManager> make_manager(std::size_t port, const Underlays& underlays) const;
    std::size_t index_of(const FabricPort& port) const;
    Result<Underlays> add_underlays(std::size_t port);
    Underlays add_own_underlays(std::size_t port);
    UnderlayLink& add_underlay(std::size_t port, const std::vector<const config::GidEntry*>& entries);
    Result<> add_link(InterfaceId id, const Underlays& underlays);
    void activate(const Interface& interface);
    void add_neighbors(const Interface& interface, const config::Interface& configured);
    void add_routes();
    Result<> open_host_stack();
    void publish(const Interface& interface);
    void on_link_change(const Interface& interface);

    Services services_;
    const config::Config& config_;
    const std::vector<OpenPort>& ports_;
    std::vector<std::shared_ptr<FabricAdministrator>> administrators_;         // by port
    std::map<std::size_t, std::unique_ptr<KernelUnderlay>> kernel_underlays_;  // likewise
    std::vector<std::unique_ptr<ConnectionManager>> managers_;  // likewise; they outlive the links' connections
    Interfaces interfaces_;
    Routes routes_;
    Neighbors neighbors_;
    Announcer announcer_;
    std::map<std::size_t, std::string> vrfs_;
    std::size_t next_vrf_;
    HostStack host_stack_{services_, interfaces_};
    std::vector<std::unique_ptr<HostInterface>> host_interfaces_;
    std::vector<std::unique_ptr<KernelRoutes>> kernel_routes_;
};

}  // namespace isthmus
