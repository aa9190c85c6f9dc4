#pragma once

#include <algorithm>

#include "lib/base/time.hpp"

namespace isthmus {

/// A token bucket, kept as the time at which it will be full again.
template <unsigned per_second, unsigned burst>
class Pace {
public:
    Instant next_turn() const { return full_at_ - (burst - 1) * gap; }

    bool admit(Instant now) {
        if (now < next_turn()) {
            return false;
        }
        full_at_ = std::max(full_at_, now) + gap;
        return true;
    }

private:
    static constexpr Duration gap = Duration{std::chrono::seconds{1}} / per_second;

    Instant full_at_;
};

}  // namespace isthmus
