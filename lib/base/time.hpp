// State machines are told the time; they never read a clock.
#pragma once

#include <chrono>

namespace isthmus {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

}  // namespace isthmus
