#include "tests/virtual/timeline.hpp"

#include <rte_cycles.h>

#include "dataplane/clock.hpp"
#include "lib/base/random.hpp"

namespace isthmus::simulation {
namespace {

Timeline* running_timeline = nullptr;

}  // namespace

Timeline::Timeline(std::uint64_t seed) : random_(seed) {
    running_timeline = this;
}

Timeline::~Timeline() {
    running_timeline = nullptr;
}

Timeline::Agenda::iterator Timeline::after(Duration delay, std::function<void()> action) {
    return agenda_.emplace(now_ + delay, std::move(action));
}

void Timeline::run_for(Duration time) {
    const Instant end = now_ + time;
    while (!agenda_.empty() && agenda_.begin()->first <= end) {
        const auto due = agenda_.extract(agenda_.begin());
        now_ = due.key();
        due.mapped()();
    }
    now_ = end;
}

Timeline& timeline() {
    return *running_timeline;
}

void Alarm::set(Duration delay) {
    cancel();
    entry_ = timeline().after(delay, [this] {
        entry_.reset();
        action_();
    });
}

void Alarm::cancel() {
    if (const auto entry = std::exchange(entry_, std::nullopt)) {
        timeline().cancel(*entry);
    }
}

}  // namespace isthmus::simulation

isthmus::Instant isthmus::clock_now() {
    return simulation::timeline().now();
}

std::uint64_t isthmus::random_seed() {
    return simulation::timeline().draw();
}

// A worker's cycles are nanoseconds.
std::uint64_t rte_get_tsc_hz() {
    return NS_PER_S;
}
