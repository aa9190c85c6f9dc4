// The proxy's answer to changes: of the configuration, of links, and of the gateway that is master.
#include <algorithm>

#include "control/config/failover.hpp"
#include "control/network.hpp"
#include "control/proxy/neighbor_proxy.hpp"
#include "control/reload/settings.hpp"

namespace isthmus {
namespace {

// As for our own addresses.
constexpr unsigned catch_up_rounds = 3;
constexpr Duration catch_up_pause = std::chrono::seconds{1};

}  // namespace

void NeighborProxy::list_changes(const config::Config& running, const config::Config& next,
                                 ReloadReport& report) const {
    list_interface_changes(running, next, report, "neighbor-proxy", &config::Interface::neighbor_proxy);
}

void NeighborProxy::apply(const config::Config& config) {
    Settings settings;
    for (const config::Interface& configured : config.interfaces) {
        if (configured.neighbor_proxy) {
            const auto neighbors = std::views::keys(configured.neighbors);
            settings[interfaces_.find(configured.name)->id] = {*configured.neighbor_proxy,
                                                               {neighbors.begin(), neighbors.end()}};
        }
    }
    finder_.set_retransmit_time(config.neighbor_cache.retransmit_time);
    change_sides(settings);
    change_subnets();
    change_homes(config);
    change_hosts(settings);
    groups_.configure(settings);
    // A gateway that stands by sends nothing to hosts, and would forget them after `stale-time`.
    if (config.failover && !sides_.empty()) {
        roll_call_.start(config.neighbor_cache.stale_time / 2, std::nullopt);
    } else {
        roll_call_.stop();
    }
}

void NeighborProxy::on_interface_change(const Interface& interface) {
    if (!sides_.contains(interface.id)) {
        return;
    }
    groups_.on_interface_change(interface.id);
    for (const SharedSubnet& subnet : subnets_.all()) {
        if (subnet.has(interface.id)) {
            catch_up(subnet);
        }
    }
}

void NeighborProxy::change_sides(const Settings& settings) {
    const auto set_duty = [&](InterfaceId id, bool proxies) {
        network_.change_duties(id, [&](Duties& duties) { duties.proxies_neighbors = proxies; });
    };
    for (auto side = sides_.begin(); side != sides_.end();) {
        if (const InterfaceId id = (side++)->first; !settings.contains(id)) {
            set_duty(id, false);
            sides_.erase(id);
        }
    }
    for (const auto& [id, next] : settings) {
        if (!sides_.contains(id)) {
            set_duty(id, true);
        }
        sides_[id].max_hosts = next.proxy.max_hosts;
        sides_[id].answers_gateways = next.proxy.answer_gateways;
    }
}

// New routes come before the old go, so that no packet leaks to a connected route.
void NeighborProxy::change_subnets() {
    const std::vector<SharedSubnet> former = subnets_.all();
    subnets_.update();
    for (const SharedSubnet& subnet : subnets_.all()) {
        if (!std::ranges::binary_search(former, subnet)) {
            std::vector<NextHop> hops;
            std::ranges::transform(subnet.sides, std::back_inserter(hops),
                                   [](InterfaceId side) { return NextHop{side}; });
            routes_.add(subnet.vrf, subnet.prefix, RouteType::shared, 0, std::move(hops), NextHopGroup::Kind::search);
            catch_up(subnet);
        }
    }
    for (const SharedSubnet& subnet : former) {
        if (!std::ranges::binary_search(subnets_.all(), subnet)) {
            routes_.remove(subnet.vrf, subnet.prefix, RouteType::shared, 0);
        }
    }
}

// Hosts send everything to these addresses, so one that is announced on its own side cuts them all off.
void NeighborProxy::change_homes(const config::Config& config) {
    homes_.clear();
    const auto add = [&](const std::string& interface, const IpAddress& address) {
        const Interface& side = *interfaces_.find(interface);
        if (const HostKey key = key_on(side, address); subnets_.find(key) != nullptr) {
            homes_[key].insert(side.id);
        }
    };
    if (sides_.empty()) {
        return;
    }
    for (const Blueprint::Interface& drawn : network_.blueprint().interfaces) {
        for (const IpAddress& router : drawn.routers) {
            add(drawn.name, router);
        }
    }
    for (const config::FailoverGroup& group : failover_groups(config)) {
        for (const auto& [interface, addresses] : group.addresses) {
            for (const IpAddress& address : addresses) {
                add(interface, address);
            }
        }
    }
}

void NeighborProxy::change_hosts(const Settings& settings) {
    const auto is_shared = [&](const HostKey& key, InterfaceId side) {
        const SharedSubnet* const subnet = subnets_.find(key);
        return subnet != nullptr && subnet->has(side);
    };
    std::map<HostKey, InterfaceId> pins;
    for (const auto& [side, next] : settings) {
        for (const IpAddress& neighbor : next.neighbors) {
            if (const HostKey key = key_on(interfaces_[side], neighbor); is_shared(key, side)) {
                pins.emplace(key, side);
            }
        }
    }
    for (auto next = finder_.hosts().begin(); next != finder_.hosts().end();) {
        const auto [key, host] = *next++;
        const auto pin = pins.find(key);
        const bool stays = pin != pins.end()
                               ? host.is_pinned && host.side == pin->second
                               : !host.is_pinned && is_shared(key, host.side) && is_at_home(key, host.side);
        if (!stays) {
            forget(key);
        }
    }
    for (const auto& [key, side] : pins) {
        if (finder_.find(key) == nullptr) {
            carry_out(finder_.pin(key, side));
        }
    }
}

/// Hosts may hold the link address of another gateway, or one that we no longer have.
void NeighborProxy::catch_up(const SharedSubnet& subnet) {
    if (!catch_up_.is_running()) {
        changed_.clear();
    }
    changed_.insert(subnet);
    catch_up_.start(catch_up_pause, catch_up_rounds);
}

// A gateway that steps down tells its successor, which may have only just started.
void NeighborProxy::catch_up(const HostKey& key) {
    const SharedSubnet& subnet = *subnets_.find(key);
    if (!changed_.contains(subnet)) {
        return;
    }
    if (subnets_.gives_way(subnet)) {
        call_roll(key);
    } else {
        seek(key, {.sides = {finder_.hosts().at(key).side}, .announces = true});
    }
}

void NeighborProxy::announce_own_addresses() const {
    for (const SharedSubnet& subnet : subnets_.all()) {
        if (!changed_.contains(subnet)) {
            continue;
        }
        for (const InterfaceId side : subnet.sides) {
            for (const IpAddress& own : subnets_.own_addresses(subnet, side)) {
                announce(subnet, own, side, true);
            }
        }
    }
}

void NeighborProxy::call_roll(const HostKey& key) const {
    const std::vector<InterfaceId>& sides = subnets_.find(key)->sides;
    const auto elsewhere = std::ranges::find_if(sides, [&](InterfaceId side) {
        return side != finder_.hosts().at(key).side && interfaces_[side].link->is_up();
    });
    if (elsewhere != sides.end()) {
        sender_.call_roll(*elsewhere, key.address);
    }
}

}  // namespace isthmus
