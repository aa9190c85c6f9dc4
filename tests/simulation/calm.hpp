// What must hold once nothing more goes wrong. Each throws a Violation if it does not.
#pragma once

#include "tests/simulation/world.hpp"

namespace isthmus::simulation {

/// Every host reaches its partners and the listeners, by connection where both ends have them. The manager knows the
/// groups, and the preferred gateway alone is master. Returns how long that took.
Duration await_convergence(World& world);
/// Without traffic, all that traffic has made goes again: memberships, queue pairs, endpoints and buffers.
void await_rest(World& world);
/// Half the gateways are reloaded with no interfaces, and keep nothing. Then all stop, and leave every group.
void check_departure(World& world);

}  // namespace isthmus::simulation
