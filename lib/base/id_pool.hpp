#pragma once

#include <algorithm>
#include <deque>

#include "lib/base/time.hpp"

namespace isthmus {

/// Small numbers for things that come and go. One that is given back rests, for as long as it may still be named.
class IdPool {
public:
    IdPool(std::size_t capacity, Duration rest) : capacity_(capacity), rest_(rest) {}

    std::size_t available(Instant now) const {
        const auto resting = std::ranges::upper_bound(returned_, now, {}, &Returned::free_at);
        return capacity_ - unused_ + (resting - returned_.begin());
    }

    /// One must be available.
    std::size_t take(Instant now) {
        if (returned_.empty() || returned_.front().free_at > now) {
            return unused_++;
        }
        const std::size_t id = returned_.front().id;
        returned_.pop_front();
        return id;
    }

    void give_back(std::size_t id, Instant now) { returned_.push_back({id, now + rest_}); }

private:
    struct Returned {
        std::size_t id = 0;
        Instant free_at;
    };

    std::size_t capacity_;
    Duration rest_;
    std::size_t unused_ = 0;  // the first that was never taken
    std::deque<Returned> returned_;
};

}  // namespace isthmus
