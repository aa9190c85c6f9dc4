#include "control/ip/route_change.hpp"

#include <algorithm>

namespace isthmus {

// Both sides are sorted, so one walk through each VRF does it.
RouteChange::RouteChange(const Routes::Table& table, const Blueprint& blueprint, const Places& places)
    : blueprint_(blueprint) {
    const std::vector<std::optional<std::size_t>>& vrfs = places.vrfs;
    const auto is_same = [&](const Routes::Route& present, const Blueprint::Route& wanted) {
        return present.type == wanted.type && present.metric == wanted.metric &&
               std::ranges::equal(present.hops->hops, wanted.next_hops, [&](const auto& hop, const auto& other) {
                   return hop.interface == places.interfaces[other.interface] && hop.via == other.via;
               });
    };
    std::map<std::size_t, std::span<const Blueprint::Route>> wanted_in;
    for (std::size_t position = 0; position < vrfs.size(); ++position) {
        if (vrfs[position]) {
            wanted_in[*vrfs[position]] =
                std::ranges::equal_range(blueprint.routes, position, {}, &Blueprint::Route::vrf);
        }
    }

    std::vector<bool> is_present(blueprint.routes.size());
    for (auto route = table.begin(); route != table.end(); ++route) {
        const auto& [key, present] = *route;
        if (present.type == RouteType::virtual_address || present.type == RouteType::learned ||
            present.type == RouteType::shared || present.type == RouteType::proxied) {
            continue;
        }
        std::span<const Blueprint::Route>& wanted = wanted_in[key.vrf];
        while (!wanted.empty() && Routes::Key{key.vrf, wanted.front().to} < key) {
            wanted = wanted.subspan(1);
        }
        bool is_wanted = false;
        for (auto each = wanted.begin(); !is_wanted && each != wanted.end() && each->to == key.to; ++each) {
            auto is_matched = is_present[&*each - blueprint.routes.data()];
            is_wanted = !is_matched && is_same(present, *each);
            is_matched = is_matched || is_wanted;
        }
        if (!is_wanted) {
            auto place = removed_.end();
            while (place != removed_.begin() && place[-1]->first == key && place[-1]->second.metric < present.metric) {
                --place;
            }
            removed_.insert(place, route);
        }
    }
    for (std::size_t end = is_present.size(); end != 0;) {
        const Blueprint::Route& last = blueprint.routes[end - 1];
        std::size_t first = end - 1;
        while (first != 0 && blueprint.routes[first - 1].to == last.to && blueprint.routes[first - 1].vrf == last.vrf) {
            --first;
        }
        std::ranges::copy_if(std::views::iota(first, end), std::back_inserter(added_),
                             [&](std::size_t position) { return !is_present[position]; });
        end = first;
    }
}

bool RouteChange::advance(Routes& routes, const Places& places) {
    constexpr std::size_t routes_per_slice = 1024;
    const std::size_t total = added_.size() + removed_.size();
    for (const std::size_t end = std::min(done_ + routes_per_slice, total); done_ < end; ++done_) {
        if (done_ >= added_.size()) {
            routes.remove(removed_[done_ - added_.size()]);
            continue;
        }
        const Blueprint::Route& route = blueprint_.routes[added_[done_]];
        std::vector<NextHop> hops;
        for (const config::NextHop& hop : route.next_hops) {
            hops.push_back({places.interfaces[hop.interface].value(), hop.via});
        }
        routes.add(places.vrfs[route.vrf].value(), route.to, route.type, route.metric, std::move(hops));
    }
    return done_ < total;
}

}  // namespace isthmus
