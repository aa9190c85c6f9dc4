#include "control/failover/holdings.hpp"

#include <algorithm>

#include "control/link/ethernet_link.hpp"
#include "control/network.hpp"

namespace isthmus {
namespace {

using LocalRoute = std::tuple<std::size_t, IpAddress, InterfaceId>;  // the first is its VRF

std::set<LocalRoute> routes_of(const Shares& shares) {
    std::set<LocalRoute> routes;
    for (const auto& [id, share] : shares) {
        for (const VirtualAddress& each : share.held) {
            if (!each.address.is_link_local()) {
                routes.emplace(share.vrf, each.address, id);
            }
        }
    }
    return routes;
}

template <class T>
std::vector<T> difference(const std::set<T>& these, const std::set<T>& without) {
    std::vector<T> rest;
    std::ranges::set_difference(these, without, std::back_inserter(rest));
    return rest;
}

}  // namespace

void Holdings::set(Shares shares) {
    const Shares before = std::exchange(shares_, std::move(shares));
    change_routes(before);
    for (const auto& [id, share] : before) {
        if (!shares_.contains(id)) {
            change_interface(id, share, {});
        }
    }
    for (const auto& [id, share] : shares_) {
        change_interface(id, before.contains(id) ? before.at(id) : Share{}, share);
    }
}

// Where an address goes to another interface, removing takes the older of its two routes.
void Holdings::change_routes(const Shares& before) {
    Routes& routes = network_.routes();
    const std::set<LocalRoute> had = routes_of(before);
    const std::set<LocalRoute> wanted = routes_of(shares_);
    for (const auto& [vrf, address, id] : difference(wanted, had)) {
        routes.add(vrf, Prefix::host(address), RouteType::virtual_address, 0, {NextHop{id}}, NextHopGroup::Kind::local);
    }
    for (const auto& [vrf, address, id] : difference(had, wanted)) {
        routes.remove(vrf, Prefix::host(address), RouteType::virtual_address, 0);
    }
}

void Holdings::change_interface(InterfaceId id, const Share& before, const Share& after) {
    if (before == after || !network_.interfaces().contains(id)) {
        return;
    }
    Link& link = *network_.interfaces()[id].link;
    for (const IpAddress& group : difference(after.subscriptions, before.subscriptions)) {
        link.subscribe(group);
    }
    for (const IpAddress& group : difference(before.subscriptions, after.subscriptions)) {
        link.unsubscribe(group);
    }
    if (after.macs != before.macs) {
        static_cast<EthernetLink&>(link).set_aliases(after.macs);
    }
    if (after.ids != before.ids) {
        network_.change_duties(id, [&](Duties& duties) { duties.vrrp_ids = after.ids; });
    }
    network_.set_virtual_addresses(id, after.held, after.has_virtual_addresses && after.held.empty());
}

}  // namespace isthmus
