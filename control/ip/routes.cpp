#include "control/ip/routes.hpp"

#include <algorithm>

namespace isthmus {

void Routes::add(std::size_t vrf, const Prefix& to, Type type, std::uint32_t metric, std::vector<NextHop> hops) {
    using Kind = NextHopGroup::Kind;
    const Kind kind = type == Type::local ? Kind::local : type == Type::broadcast ? Kind::broadcast : Kind::forward;
    const Key key{static_cast<std::uint16_t>(vrf), to};
    routes_.emplace(key, Route{type, metric, acquire({kind, std::move(hops)})});
    const auto [first, last] = routes_.equal_range(key);
    select(first, last);
}

void Routes::add_addresses(const Interface& interface) {
    const std::vector on_link{next_hop(interface.id, std::nullopt)};
    for (const Prefix& own : interface.addresses) {
        if (own.address.is_link_local()) {
            continue;  // every interface has that subnet, so it is in no table
        }
        add(interface.vrf, Prefix::host(own.address), Type::local, 0, on_link);
        if (const auto broadcast = own.broadcast()) {
            add(interface.vrf, Prefix::host(*broadcast), Type::broadcast, 0, on_link);
        }
        if (own != Prefix::host(own.address)) {
            add(interface.vrf, own.network(), Type::connected, 0, on_link);
        }
    }
}

NextHop Routes::next_hop(InterfaceId interface, const std::optional<IpAddress>& via) const {
    return {interface, interfaces_[interface].link->type() == LinkType::ipoib, via};
}

void Routes::reselect() {
    for (auto first = routes_.begin(); first != routes_.end();) {
        const auto last =
            std::find_if(first, routes_.end(), [&](const auto& route) { return route.first != first->first; });
        if (std::next(first) != last || first->second.hops->hops.size() > 1) {
            select(first, last);
        }
        first = last;
    }
}

// Links that are down are avoided while there is a choice. With none, the route stays, so that its packets do not
// leak to a shorter prefix.
void Routes::select(Iterator first, Iterator last) {
    const auto is_down = [&](const NextHop& hop) { return !interfaces_[hop.interface].link->is_up(); };
    const auto is_dead = [&](const Route& route) { return std::ranges::all_of(route.hops->hops, is_down); };
    const auto rank = [&](const auto& candidate) {
        const Route& route = candidate.second;
        const bool forwards = route.type >= Type::connected;
        return std::tuple{forwards, forwards && is_dead(route), route.metric, route.type};
    };
    const auto best = std::ranges::min_element(first, last, {}, rank);
    NextHopGroup usable = *best->second.hops;
    if (!is_dead(best->second)) {
        std::erase_if(usable.hops, is_down);
    }
    const NextHopGroup* const chosen = acquire(std::move(usable));
    if (chosen != best->second.published) {
        tables_.vrfs.at(best->first.vrf).set(best->first.to, chosen);
    }
    for (auto route = first; route != last; ++route) {
        release(std::exchange(route->second.published, route == best ? chosen : nullptr));
    }
}

const NextHopGroup* Routes::acquire(NextHopGroup group) {
    auto& [shared, users] = *groups_.try_emplace(std::move(group)).first;
    ++users;
    return &shared;
}

void Routes::release(const NextHopGroup* group) {
    if (group != nullptr && --groups_.at(*group) == 0) {
        // An extracted node keeps its address, so workers can go on reading it.
        tables_.reclaimer.retire(std::make_unique<decltype(groups_)::node_type>(groups_.extract(groups_.find(*group))));
    }
}

}  // namespace isthmus
