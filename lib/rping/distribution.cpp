#include "lib/rping/distribution.hpp"

#include <algorithm>
#include <bit>

namespace isthmus::rping {

void Distribution::add(Duration time) {
    constexpr unsigned significant_bits = 8;
    const auto ticks = static_cast<std::uint64_t>(time.count());
    const auto dropped_bits = std::bit_width(ticks >> significant_bits);
    ++buckets_[Duration{ticks >> dropped_bits << dropped_bits}];
    ++count_;
    least_ = std::min(least_, time);
    most_ = std::max(most_, time);
}

Duration Distribution::percentile(unsigned percent) const {
    const std::uint64_t rank = (count_ * percent + 99) / 100;
    std::uint64_t seen = 0;
    for (const auto& [bound, samples] : buckets_) {
        seen += samples;
        if (seen >= rank && rank < count_) {
            return std::max(bound, least_);
        }
    }
    return most_;
}

}  // namespace isthmus::rping
