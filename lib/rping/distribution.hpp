// Percentiles of any number of times, in bounded memory.
#pragma once

#include <cstdint>
#include <map>

#include "lib/base/time.hpp"

namespace isthmus::rping {

class Distribution {
public:
    void add(Duration time);

    std::uint64_t count() const { return count_; }
    /// By nearest rank, and less than 1% low. 0 and 100 give the exact extremes. It needs a sample.
    Duration percentile(unsigned percent) const;

private:
    std::map<Duration, std::uint64_t> buckets_;  // by lower bound: at most 128 for each power of two
    std::uint64_t count_ = 0;
    Duration least_ = Duration::max();
    Duration most_{};
};

}  // namespace isthmus::rping
