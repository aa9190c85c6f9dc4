#pragma once

#include "control/blueprint.hpp"
#include "control/ip/routes.hpp"

namespace isthmus {

/// What the routes must gain and lose to be a blueprint's. Learned ones are left alone.
struct RouteDifference {
    std::vector<std::size_t> added;  // positions in the blueprint
    std::vector<Routes::Table::const_iterator> removed;
};

/// `vrfs` and `interfaces` say, for each of the blueprint's, which one it is today, unless it is new.
RouteDifference compare_routes(const Routes::Table& table, const Blueprint& blueprint,
                               const std::vector<std::optional<std::size_t>>& vrfs,
                               const std::vector<std::optional<InterfaceId>>& interfaces);

}  // namespace isthmus
