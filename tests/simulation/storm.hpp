// The bad day: traffic, and everything that can go wrong beside it.
#pragma once

#include "tests/simulation/world.hpp"

namespace isthmus::simulation {

/// When it returns every node runs with its interfaces, and nothing more goes wrong. Returns the number of faults.
unsigned run_storm(World& world);

}  // namespace isthmus::simulation
