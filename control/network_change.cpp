// Carries a plan out while the workers forward. What it does not name is not touched.
#include <algorithm>
#include <numeric>

#include "control/access/access_lists.hpp"
#include "control/fabric.hpp"
#include "control/ip/group_source.hpp"
#include "control/ipoib/ipoib_link.hpp"
#include "control/link/removed_link.hpp"
#include "control/network.hpp"
#include "control/roce/underlay_link.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

/// The groups that it needs in order to speak IPv6.
std::vector<IpAddress> own_groups(const Interface& interface) {
    std::vector<IpAddress> groups;
    if (interface.has_address_in(Family::ipv6)) {
        groups.push_back(all_nodes);
        if (!interface.is_underlay) {
            groups.push_back(all_routers);
        }
    }
    for (const Prefix& own : interface.addresses) {
        if (!own.address.is_ipv4()) {
            groups.push_back(solicited_node_group(own.address));
        }
    }
    return groups;
}

/// What `isthmus multicast` has changed stays so, unless the file changes it too.
std::set<IpAddress> follow_file(std::set<IpAddress> groups, const std::set<IpAddress>& before,
                                const std::set<IpAddress>& after, bool has_ipv6) {
    std::erase_if(groups, [&](const IpAddress& group) {
        return (before.contains(group) && !after.contains(group)) || (!group.is_ipv4() && !has_ipv6);
    });
    std::ranges::set_difference(after, before, std::inserter(groups, groups.end()));
    return groups;
}

/// An interface that is being replaced has two, as routes lead to the old one until it is their turn.
std::vector<InterfaceId> ids_of(const std::set<std::string>& names, const auto& before, const auto& after) {
    std::vector<InterfaceId> ids;
    for (const std::string& name : names) {
        ids.push_back(after.at(name).id);
        if (before.contains(name) && before.at(name).id != ids.back()) {
            ids.push_back(before.at(name).id);
        }
    }
    return ids;
}

/// IPoIB links need their underlays, and configured QPNs are taken before any is chosen.
int rank_of(const Blueprint::Interface& drawn) {
    if (!drawn.link.ipoib) {
        return 0;
    }
    return drawn.link.ipoib->qpn ? 1 : 2;
}

}  // namespace

// Links go before others come, as those may need their VLANs, QPNs and partitions. Meanwhile the routes through them
// stay, so that their packets do not leak to a shorter prefix.
void Network::apply(const config::Config& config, Plan& plan) {
    const config::NeighborCache& cache = config.neighbor_cache;
    neighbors_.configure({cache.size, cache.reachable_time, cache.retransmit_time, cache.stale_time});
    roles_.begin_change();
    add_vrfs(plan);
    remove_interfaces(plan);
    for (const auto& [port, fabric] : fabrics_) {
        fabric->set_entries(config.ports[port].gids);
    }
    add_interfaces(plan);
    host_side_.apply(std::move(plan.host_parts), plan.blueprint, plan);
    remove_vrfs(plan);
    blueprint_ = {plan.blueprint.vrfs, plan.blueprint.interfaces};
    roles_.apply(config);
}

void Network::add_vrfs(Plan& plan) {
    for (std::size_t position = 0; position < plan.vrfs.size(); ++position) {
        if (const Blueprint::Vrf& vrf = plan.blueprint.vrfs[position]; !plan.vrfs[position]) {
            const std::size_t place = vrf_ids_.take(EventLoop::now());
            services_.tables.provide_vrf(place);
            plan.vrfs[position] = vrf_places_[vrf.name] = place;
            if (!vrf.is_underlay) {
                vrfs_[place] = vrf.name;
            }
        }
    }
}

void Network::remove_vrfs(const Plan& plan) {
    const std::set<std::optional<std::size_t>> staying{plan.vrfs.begin(), plan.vrfs.end()};
    for (const Blueprint::Vrf& vrf : blueprint_.vrfs) {
        if (const std::size_t place = vrf_places_.at(vrf.name); !staying.contains(place)) {
            vrf_places_.erase(vrf.name);
            vrfs_.erase(place);
            vrf_ids_.give_back(place, EventLoop::now());
        }
    }
}

// In the blueprint's order, so each underlay outlives the links on it.
void Network::remove_interfaces(const Plan& plan) {
    const std::set<std::optional<InterfaceId>> staying{plan.interfaces.begin(), plan.interfaces.end()};
    for (const Blueprint::Interface& drawn : blueprint_.interfaces) {
        if (const InterfaceId id = standing_.at(drawn.key).id; !staying.contains(id)) {
            remove_interface(interfaces_[id], drawn);
        }
    }
}

void Network::remove_interface(Interface& interface, const Blueprint::Interface& drawn) {
    if (drawn.link.ipoib) {
        fabrics_.at(interface.port)->forget_link(*interface.link);
    } else if (drawn.is_underlay()) {
        fabrics_.at(interface.port)->forget_underlay(static_cast<UnderlayLink&>(*interface.link));
    }
    interface.link->close();
    neighbors_.forget(interface.id);
    interfaces_.remove(interface.id, std::make_unique<RemovedLink>(services_, interface.id, interface.link->type()));
    publish(interface);
    interface_ids_.give_back(static_cast<std::size_t>(interface.id), EventLoop::now());
}

void Network::add_interfaces(Plan& plan) {
    const std::vector<Blueprint::Interface>& all = plan.blueprint.interfaces;
    std::map<std::string, Standing> standing;
    for (std::size_t position = 0; position < all.size(); ++position) {
        std::optional<InterfaceId>& id = plan.interfaces[position];
        const Blueprint::Interface& drawn = all[position];
        if (!id) {
            id = static_cast<InterfaceId>(interface_ids_.take(EventLoop::now()));
            dataplane_.clear_counters(*id);
            interfaces_.add(
                {.id = *id, .port = drawn.link.port, .vlan = drawn.link.vlan, .is_underlay = drawn.is_underlay()});
        }
        standing[drawn.key] = {*id, position};
    }
    const std::map<std::string, Standing> former = std::exchange(standing_, std::move(standing));

    std::vector<std::size_t> order(all.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t position) { return rank_of(all[position]); });
    const Blueprint::Interface nothing;
    for (const std::size_t position : order) {
        const Blueprint::Interface& drawn = all[position];
        Interface& interface = interfaces_[*plan.interfaces[position]];
        interface.name = drawn.name;
        interface.vrf = vrf_places_.at(drawn.vrf);
        const bool is_new = !interface.link;
        if (is_new) {
            // Workers look it up as soon as its port names it.
            interface.duties.guard = roles_.get<AccessLists>().prepared_for(drawn.name);
            services_.tables.publish(interface.id,
                                     {.routes = &services_.tables.vrfs.at(interface.vrf), .duties = interface.duties});
            interface.link = make_link(interface, drawn);
            interface.link->on_change = [this, &interface] { on_link_change(interface); };
        }
        if (drawn.is_underlay()) {
            fabrics_.at(interface.port)->set_underlay(static_cast<UnderlayLink&>(*interface.link), drawn.carries);
        }
        interface.open_to = ids_of(drawn.forward_to, former, standing_);
        // It may be another interface under the same name, which has just been removed.
        const auto was = former.find(drawn.key);
        const Blueprint::Interface& before =
            was != former.end() ? blueprint_.interfaces[was->second.position] : nothing;
        change_interface(interface, is_new ? nothing : before, drawn);
        set_subscriptions(interface.id,
                          follow_file(interfaces_[was != former.end() ? was->second.id : interface.id].subscriptions,
                                      before.multicast, drawn.multicast, interface.has_address_in(Family::ipv6)));
        if (const auto state = port_states_.find(interface.port); is_new && state != port_states_.end()) {
            interface.link->on_port_event(state->second);
        }
    }
}

std::unique_ptr<Link> Network::make_link(const Interface& interface, const Blueprint::Interface& drawn) {
    if (drawn.link.ipoib) {
        return fabrics_.at(interface.port)->make_link(interface.id, drawn);
    }
    const auto report_source = [&interface](const IpAddress& group) {
        return group_message_source(interface, group.family());
    };
    EthernetPort& port = *ports_[interface.port].ethernet;
    EthernetLink::Settings settings{{drawn.link.vlan, drawn.link.mac, interface.id}, drawn.link.mtu, report_source};
    if (!drawn.is_underlay()) {
        return std::make_unique<EthernetLink>(services_, port, std::move(settings));
    }
    return std::make_unique<UnderlayLink>(
        services_, port, std::move(settings),
        [this, id = interface.id](const IpAddress& next_hop) { neighbors_.resolve({id, next_hop}); });
}

void Network::change_interface(Interface& interface, const Blueprint::Interface& before,
                               const Blueprint::Interface& drawn) {
    set_addresses(interface, drawn.addresses);
    publish(interface);
    if (drawn.link.ipoib) {
        static_cast<IpoibLink&>(*interface.link).set_has_own_qkey(drawn.has_own_qkey);
    }

    for (const auto& [address, link_address] : before.neighbors) {
        if (!drawn.neighbors.contains(address)) {
            neighbors_.forget({interface.id, address});
        }
    }
    for (const auto& [address, link_address] : drawn.neighbors) {
        if (const auto known = before.neighbors.find(address);
            known == before.neighbors.end() || known->second != link_address) {
            // The configuration has been checked for this.
            neighbors_.add_permanent({interface.id, address}, interface.link->locate(link_address).value());
        }
    }
}

void Network::set_addresses(Interface& interface, const std::vector<Prefix>& addresses) {
    if (interface.addresses == addresses) {
        return;
    }
    const std::vector<IpAddress> former_groups = own_groups(interface);
    interface.addresses = addresses;
    for (const IpAddress& group : own_groups(interface)) {
        interface.link->subscribe(group);
    }
    for (const IpAddress& group : former_groups) {
        interface.link->unsubscribe(group);
    }
    if (interface.link->is_up()) {
        announcer_.start(interface.id);
    }
}

}  // namespace isthmus
