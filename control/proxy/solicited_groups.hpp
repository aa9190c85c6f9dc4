// Joins the solicited-node groups of the hosts on a subnet's other sides.
//
// An IPv6 host asks for a neighbour in that neighbour's group, and a fabric delivers only what has been joined. So the
// groups must be known before anyone asks. Every host names its own when an MLD query asks for them.
#pragma once

#include "control/config/neighbor_proxy.hpp"
#include "control/proxy/shared_subnets.hpp"

namespace isthmus {

class SolicitedGroups {
public:
    struct Settings {
        config::NeighborProxy proxy;
        std::vector<IpAddress> neighbors;  // the configured ones
    };

    SolicitedGroups(const Services& services, const Interfaces& interfaces, const SharedSubnets& subnets);

    /// For every interface that proxies, once the subnets are up to date.
    void configure(const std::map<InterfaceId, Settings>& settings);
    void on_interface_change(InterfaceId side);
    /// A host on that side has, or is about to have, an address of this solicited-node group.
    void on_member(InterfaceId side, const IpAddress& group);
    void on_report(InterfaceId side, const IpPacket& packet);

    /// Those that were learned from the wire, and those refused for lack of room.
    std::size_t learned_count(InterfaceId side) const { return sides_.at(side).learned.size(); }
    std::uint64_t refusals(InterfaceId side) const { return sides_.at(side).refusals; }

private:
    struct Side {
        Settings settings;
        std::set<InterfaceId> listeners;  // the IPoIB sides that join for its hosts
        std::set<IpAddress> standing;     // joined because of the configuration
        std::set<IpAddress> learned;
        std::uint64_t refusals = 0;
        unsigned startup_queries = 0;
    };

    std::set<IpAddress> standing_groups(InterfaceId id) const;
    void set_standing(InterfaceId id, const std::set<IpAddress>& groups);
    void shrink(InterfaceId id, std::size_t size);
    void start_queries(InterfaceId id);
    void query(InterfaceId id, Instant now);
    void on_timer();
    void set_timer();

    const Interfaces& interfaces_;
    const SharedSubnets& subnets_;
    std::map<InterfaceId, Side> sides_;
    Deadlines<NeighborKey> leases_;  // by listener and group
    Deadlines<InterfaceId> queries_;
    Trigger timer_;
};

}  // namespace isthmus
