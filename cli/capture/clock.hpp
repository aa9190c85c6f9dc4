// Turns the workers' timestamp counter into the time of day. The counter's rate is measured as the capture runs: DPDK's
// own figure is rounded, and would drift by seconds in an hour.
#pragma once

#include <cstdint>

namespace isthmus::capture {

class Clock {
public:
    struct Reading {
        std::uint64_t stamp = 0;
        std::int64_t nanoseconds = 0;  // since 1970
    };

    /// The time follows the system's slow corrections, but no step that it makes later.
    static Reading read();

    /// Made before the first stamp is taken.
    explicit Clock(Reading first) : first_(first), latest_(first) {}

    void advance(Reading now) { latest_ = now; }
    const Reading& first() const { return first_; }
    const Reading& latest() const { return latest_; }
    /// For a stamp no later than the latest reading. It never gives less than it gave before.
    std::int64_t time_of(std::uint64_t stamp);

private:
    Reading first_;
    Reading latest_;
    std::int64_t given_ = 0;
};

}  // namespace isthmus::capture
