#include "dataplane/clock.hpp"

namespace isthmus {

// Weak, as the simulation has its own.
[[gnu::weak]] Instant clock_now() {
    return std::chrono::steady_clock::now();
}

}  // namespace isthmus
