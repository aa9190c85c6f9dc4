#pragma once

#include <algorithm>

#include "lib/base/hash.hpp"
#include "lib/base/time.hpp"

namespace isthmus {

/// Waits that double from one failure to the next.
struct BackOff {
    Duration first;
    Duration longest;

    /// The wait after `earlier_failures` others. `entropy` takes up to half off it, so that what failed together is not
    /// tried again together.
    Duration after(unsigned earlier_failures, std::uint64_t entropy) const {
        const Duration full = std::min(first * (1U << std::min(earlier_failures, 16U)), longest);
        return full - Duration{mix(entropy, earlier_failures) % (full.count() / 2)};
    }
};

}  // namespace isthmus
