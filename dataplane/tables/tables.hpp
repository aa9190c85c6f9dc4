// Everything that the control thread publishes and the IP stages read.
#pragma once

#include "dataplane/port.hpp"
#include "dataplane/tables/destination_map.hpp"
#include "dataplane/tables/reclaimer.hpp"
#include "dataplane/tables/route_table.hpp"

namespace isthmus {

class GroupRoutes;
class Guard;

/// What the roles ask of the workers, for the packets that arrive on one interface.
struct Duties {
    std::shared_ptr<const Guard> guard;
    std::shared_ptr<const GroupRoutes> group_routes;
    bool relays_dhcp = false;
    bool proxies_neighbors = false;
    std::vector<std::uint8_t> vrrp_ids;  // of the failover groups that elect here
};

struct InterfaceState {
    const RouteTable* routes = nullptr;
    std::uint16_t vrf = 0;  // the place of `routes` in Tables::vrfs
    std::uint16_t mtu = 0;
    bool ipv6 = false;
    bool forwards = false;  // not so on a RoCE port's underlay
    bool is_ipoib = false;
    std::vector<InterfaceId> open_to;  // the IPoIB interfaces that this IPoIB interface may forward to
    Duties duties;
};

/// A multicast group that we may send to. Each endpoint gets a copy.
struct Group : MapEntry {
    std::vector<std::unique_ptr<Endpoint>> endpoints;
    UseMark use;
};

class Tables {
public:
    static constexpr std::size_t expected_groups = 8192;

    Tables(std::size_t workers, std::size_t interface_count, std::size_t neighbors)
        : reclaimer(workers),
          endpoints(neighbors, reclaimer),
          groups(expected_groups, reclaimer),
          interfaces_(interface_count) {
        provide_vrf(0);
    }

    /// A table never moves or goes, so workers may point at it.
    void provide_vrf(std::size_t place) {
        while (vrfs.size() <= place) {
            vrfs.emplace_back(reclaimer);
        }
    }

    /// An interface is published before any port names it.
    const InterfaceState& interface(InterfaceId id) const { return *interfaces_[static_cast<std::size_t>(id)].get(); }
    void publish(InterfaceId id, InterfaceState state) {
        interfaces_.at(static_cast<std::size_t>(id)).publish(std::move(state), reclaimer);
    }

    Reclaimer reclaimer;
    std::deque<RouteTable> vrfs;
    DestinationTable<Endpoint> endpoints;
    DestinationTable<Group> groups;

private:
    std::vector<Published<InterfaceState>> interfaces_;
};

}  // namespace isthmus
