// One subnet on several interfaces, by proxy ARP and ND.
//
// The subnet's route makes workers hold packets while their host is sought. A host that has been found has a route of
// its own for as long as the neighbour cache keeps it, so it is checked and ages as any neighbour does.
#pragma once

#include "control/ip/routes.hpp"
#include "control/proxy/host_tour.hpp"
#include "control/proxy/proxy_sender.hpp"
#include "control/proxy/solicited_groups.hpp"
#include "control/role.hpp"

namespace isthmus {

class Network;

class NeighborProxy final : public Role {
public:
    struct Side {
        std::size_t max_hosts = 0;
        bool answers_gateways = false;
        std::uint64_t answers = 0;   // to its hosts
        std::uint64_t requests = 0;  // of ours
        std::uint64_t moves = 0;     // of hosts to it
    };

    NeighborProxy(const Services& services, Network& network);

    void list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const override;
    void apply(const config::Config& config) override;
    void on_interface_change(const Interface& interface) override;
    Reception receive(const Ingress& ingress, const IpPacket& packet) override;
    Reception hear(const Ingress& ingress, const NeighborMessage& message) override;

    /// A worker holds packets for a host that is sought.
    void on_miss(const Destination& sought, bool is_from_scan);

    const std::map<InterfaceId, Side>& sides() const { return sides_; }
    const SharedSubnets& subnets() const { return subnets_; }
    const HostFinder& finder() const { return finder_; }
    const SolicitedGroups& groups() const { return groups_; }

private:
    // proxy_change.cpp
    using Settings = std::map<InterfaceId, SolicitedGroups::Settings>;
    void change_sides(const Settings& settings);
    void change_subnets();
    void change_homes(const config::Config& config);
    void change_hosts(const Settings& settings);
    void catch_up(const SharedSubnet& subnet);
    void catch_up(const HostKey& key);
    void announce_own_addresses() const;
    void call_roll(const HostKey& key) const;

    // neighbor_proxy.cpp
    /// Null unless the address may be a host's: it is not ours, and no longer prefix leads elsewhere.
    const SharedSubnet* subnet_of_host(const HostKey& key, InterfaceId side) const;
    bool is_at_home(const HostKey& key, InterfaceId side) const;
    /// Why a host that is not known on that side must not be found there.
    std::optional<Drop> objection_to(const HostKey& key, InterfaceId side) const;
    Reception on_request(const Ingress& ingress, const NeighborMessage& request);
    Reception on_answer(const Ingress& ingress, const NeighborMessage& answer);
    Reception on_claim(const Interface& side, const NeighborMessage& message);
    Reception on_gateway(const Interface& side, const NeighborMessage& message);
    Reception seek(const HostKey& key, const HostFinder::Need& need);
    void carry_out(const HostFinder::Actions& actions);
    void on_found(const HostFinder::Found& found);
    void answer(const HostFinder::Asker& asker, const HostKey& key, bool is_router);
    void announce(const SharedSubnet& subnet, const IpAddress& address, InterfaceId home, bool is_router) const;
    void forget(const HostKey& key);

    Services services_;
    Network& network_;
    const Interfaces& interfaces_;
    Routes& routes_;
    Neighbors& neighbors_;
    std::map<InterfaceId, Side> sides_;
    SharedSubnets subnets_;
    std::map<HostKey, std::set<InterfaceId>> homes_;  // where the configuration has next hops and virtual addresses
    HostFinder finder_;
    ProxySender sender_;
    SolicitedGroups groups_;
    std::set<SharedSubnet> changed_;  // which catch_up_ is about
    HostTour catch_up_;
    HostTour roll_call_;
    Trigger timer_;
};

}  // namespace isthmus
