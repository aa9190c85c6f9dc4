#include "control/ip/routes.hpp"

#include <algorithm>

namespace isthmus {
namespace {

// About a millisecond's work, after which neighbours and the management socket have their turn.
constexpr std::size_t prefixes_per_slice = 1024;

}  // namespace

Routes::Routes(const Services& services, const Interfaces& interfaces)
    : tables_(services.tables), interfaces_(interfaces), reselect_timer_(services.loop, [this] { reselect_slice(); }) {}

Routes::~Routes() {
    for (const auto& [group, users] : groups_) {
        remove_shortcut(group);
    }
}

void Routes::add(std::size_t vrf, const Prefix& to, Type type, std::uint32_t metric, std::vector<NextHop> hops,
                 NextHopGroup::Kind kind) {
    using Kind = NextHopGroup::Kind;
    kind = type == Type::local ? Kind::local : type == Type::broadcast ? Kind::broadcast : kind;
    const Key key{static_cast<std::uint16_t>(vrf), to};
    const Route route{type, metric, acquire({kind, std::move(hops)})};
    auto first = routes_.lower_bound(key);
    const bool is_known = first != routes_.end() && first->first == key;
    const bool had_choice = is_known && has_choice(first);
    if (is_known) {
        routes_.emplace(key, route);  // behind the others
    } else {
        first = routes_.emplace_hint(first, key, route);
    }
    if (!had_choice && (is_known || route.hops->hops.size() > 1)) {
        choices_.insert(choices_.end(), key);
        outdated_choices_ += outdated_choices_ != 0 ? 1 : 0;  // it may stand in the way of a round that has begun
    }
    select(first);
}

void Routes::remove(Table::const_iterator route) {
    const auto [key, removed] = *route;
    routes_.erase(route);
    const auto first = routes_.lower_bound(key);
    const bool has_others = first != routes_.end() && first->first == key;
    if (has_others) {
        select(first);
    } else {
        tables_.vrfs.at(key.vrf).set(key.to, nullptr);
    }
    if (!has_others || !has_choice(first)) {
        choices_.erase(key);
    }
    release(removed.published);
    release(removed.hops);
}

void Routes::remove(std::size_t vrf, const Prefix& to, Type type, std::uint32_t metric) {
    const auto [first, last] = routes_.equal_range({static_cast<std::uint16_t>(vrf), to});
    const auto found = std::find_if(
        first, last, [&](const auto& route) { return route.second.type == type && route.second.metric == metric; });
    if (found != last) {
        remove(found);
    }
}

std::size_t Routes::GroupHash::operator()(const NextHopGroup& group) const {
    auto hash = static_cast<std::uint64_t>(group.kind);
    for (const NextHop& hop : group.hops) {
        hash = mix(hop.via.value_or(IpAddress{}).bytes, mix(hash, static_cast<std::uint64_t>(hop.interface)));
    }
    return hash;
}

bool Routes::has_choice(Iterator first) const {
    const auto second = std::next(first);
    return first->second.hops->hops.size() > 1 || (second != routes_.end() && second->first == first->first);
}

void Routes::reselect() {
    outdated_choices_ = choices_.size();
    reselect_timer_.fire_in({});
}

void Routes::reselect_slice() {
    outdated_choices_ = std::min(outdated_choices_, choices_.size());
    auto next = choices_.upper_bound(last_choice_);
    for (std::size_t count = 0; count < prefixes_per_slice && outdated_choices_ != 0; ++count, --outdated_choices_) {
        next = next == choices_.end() ? choices_.begin() : next;
        last_choice_ = *next++;
        select(routes_.lower_bound(last_choice_));
    }
    if (outdated_choices_ != 0) {
        reselect_timer_.fire_in({});
    }
}

// Links that are down are avoided while there is a choice. With none, the route stays, so that its packets do not
// leak to a shorter prefix.
void Routes::select(Iterator first) {
    const auto last =
        std::find_if(first, routes_.end(), [&](const auto& route) { return route.first != first->first; });
    const auto is_down = [&](const NextHop& hop) { return !interfaces_[hop.interface].link->is_up(); };
    const auto is_dead = [&](const Route& route) {
        return !route.hops->hops.empty() && std::ranges::all_of(route.hops->hops, is_down);
    };
    const auto rank = [&](const auto& candidate) {
        const Route& route = candidate.second;
        const bool forwards = route.type >= Type::shared;
        // What the wire says about a host counts for less than any route to it.
        return std::tuple{forwards, forwards && is_dead(route), route.type == Type::proxied, route.metric, route.type};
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
    if (const auto neighbor = shared.only_neighbor(); ++users == 1 && neighbor) {
        tables_.endpoints.add_shortcut(*neighbor, shared.endpoint);
    }
    return &shared;
}

void Routes::remove_shortcut(const NextHopGroup& group) {
    if (const auto neighbor = group.only_neighbor()) {
        tables_.endpoints.remove_shortcut(*neighbor, group.endpoint);
    }
}

void Routes::release(const NextHopGroup* group) {
    if (group != nullptr && --groups_.at(*group) == 0) {
        remove_shortcut(*group);
        // An extracted node keeps its address, so workers can go on reading it.
        tables_.reclaimer.retire(std::make_unique<decltype(groups_)::node_type>(groups_.extract(groups_.find(*group))));
    }
}

}  // namespace isthmus
