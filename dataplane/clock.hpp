#pragma once

#include "lib/base/time.hpp"

namespace isthmus {

/// The control thread's clock. Workers read the timestamp counter instead, once a round.
Instant clock_now();

}  // namespace isthmus
