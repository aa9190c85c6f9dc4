#pragma once

#include <cstdint>

namespace isthmus {

/// From the system. State machines are given theirs, so that a run can be repeated.
std::uint64_t random_seed();

}  // namespace isthmus
