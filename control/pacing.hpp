// Thousands of interfaces come up together, and what they send unasked must not overrun the ring to the worker.
#pragma once

#include <algorithm>

#include "control/event_loop.hpp"

namespace isthmus {

/// For a timer that serves one interface each time that it fires, and has just done so.
inline void fire_paced(Trigger& timer, std::optional<Instant> next_due, Instant now) {
    constexpr Duration spacing = std::chrono::microseconds{50};
    if (next_due) {
        timer.fire_at(std::max(*next_due, now + spacing));
    }
}

}  // namespace isthmus
