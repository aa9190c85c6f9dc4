#include "control/ip/route_difference.hpp"

#include <algorithm>

namespace isthmus {

// Both sides are sorted, so one walk through each VRF does it.
RouteDifference compare_routes(const Routes::Table& table, const Blueprint& blueprint,
                               const std::vector<std::optional<std::size_t>>& vrfs,
                               const std::vector<std::optional<InterfaceId>>& interfaces) {
    const auto is_same = [&](const Routes::Route& present, const Blueprint::Route& wanted) {
        return present.type == wanted.type && present.metric == wanted.metric &&
               std::ranges::equal(present.hops->hops, wanted.next_hops, [&](const auto& hop, const auto& other) {
                   return hop.interface == interfaces[other.interface] && hop.via == other.via;
               });
    };
    std::map<std::size_t, std::span<const Blueprint::Route>> wanted_in;
    for (std::size_t position = 0; position < vrfs.size(); ++position) {
        if (vrfs[position]) {
            wanted_in[*vrfs[position]] =
                std::ranges::equal_range(blueprint.routes, position, {}, &Blueprint::Route::vrf);
        }
    }

    RouteDifference difference;
    std::vector<bool> is_present(blueprint.routes.size());
    for (auto route = table.begin(); route != table.end(); ++route) {
        const auto& [key, present] = *route;
        if (present.type == RouteType::learned) {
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
            difference.removed.push_back(route);
        }
    }
    for (std::size_t position = 0; position < is_present.size(); ++position) {
        if (!is_present[position]) {
            difference.added.push_back(position);
        }
    }
    return difference;
}

}  // namespace isthmus
