#include "cli/capture/clock.hpp"

#include <rte_cycles.h>

#include <algorithm>
#include <chrono>

namespace isthmus::capture {
namespace {

/// The best of a few tries, since the process may be interrupted between any two readings.
Clock::Reading read_beside_counter() {
    Clock::Reading best;
    std::uint64_t least = UINT64_MAX;
    for (int tries = 0; tries < 4; ++tries) {
        const std::uint64_t before = rte_rdtsc_precise();
        const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
        if (const std::uint64_t taken = rte_rdtsc_precise() - before; taken < least) {
            least = taken;
            best = {before + taken / 2, time.count()};
        }
    }
    return best;
}

/// What the steady clock lacks of the time of day. An interruption between the two readings can only make it less.
std::int64_t measure_epoch() {
    std::chrono::nanoseconds most = std::chrono::nanoseconds::min();
    for (int tries = 0; tries < 4; ++tries) {
        const std::chrono::nanoseconds day = std::chrono::system_clock::now().time_since_epoch();
        most = std::max(most, day - std::chrono::steady_clock::now().time_since_epoch());
    }
    return most.count();
}

}  // namespace

Clock::Reading Clock::read() {
    static const std::int64_t epoch = measure_epoch();
    Reading reading = read_beside_counter();
    reading.nanoseconds += epoch;
    return reading;
}

std::int64_t Clock::time_of(std::uint64_t stamp) {
    const double period = static_cast<double>(latest_.nanoseconds - first_.nanoseconds) /
                          static_cast<double>(std::max<std::uint64_t>(latest_.stamp - first_.stamp, 1));
    const auto age = static_cast<std::int64_t>(static_cast<double>(latest_.stamp - stamp) * period);
    given_ = std::max(given_, latest_.nanoseconds - age);
    return given_;
}

}  // namespace isthmus::capture
