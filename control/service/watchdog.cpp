#include "control/service/watchdog.hpp"

#include <algorithm>

#include "control/log.hpp"
#include "dataplane/dataplane.hpp"

namespace isthmus {
namespace {

constexpr Duration shortest_interval = std::chrono::milliseconds{10};
constexpr Duration longest_interval = std::chrono::seconds{1};
// A stuck worker is named after half of the watchdog's time at the most, so the log has it before the process ends.
constexpr unsigned checks_until_stuck = 2;
constexpr unsigned checks_per_watchdog_time = 2 * checks_until_stuck;

Duration interval_for(std::optional<Duration> watchdog_time) {
    return watchdog_time ? std::clamp(*watchdog_time / checks_per_watchdog_time, shortest_interval, longest_interval)
                         : longest_interval;
}

/// Grows with traffic and without. The RCU state would not do: there, a sleeper that never wakes looks healthy.
std::uint64_t progress_of(const WorkerCounters& counters) {
    return counters.busy_cycles.get() + counters.rests.get();
}

}  // namespace

Watchdog::Watchdog(EventLoop& loop, ServiceManager& manager, const Dataplane& dataplane,
                   const std::vector<unsigned>& cpus)
    : manager_(manager),
      dataplane_(dataplane),
      interval_(interval_for(manager.watchdog_time())),
      timer_(loop, [this] { check(); }) {
    for (const unsigned cpu : cpus) {
        workers_.push_back({.cpu = cpu});
    }
    timer_.fire_in(interval_);
}

void Watchdog::check() {
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        check_worker(index);
    }
    show_stuck_workers();
    if (std::ranges::all_of(workers_, [](const Watched& worker) { return worker.missed_checks == 0; })) {
        manager_.feed_watchdog();
    }
    timer_.fire_in(interval_);
}

void Watchdog::check_worker(std::size_t index) {
    Watched& worker = workers_[index];
    const std::uint64_t progress = progress_of(dataplane_.counters(index));
    if (std::exchange(worker.progress, progress) != progress) {
        if (std::exchange(worker.missed_checks, 0) >= checks_until_stuck) {
            log::warning("worker {} on CPU {} runs again", index, worker.cpu);
        }
    } else if (++worker.missed_checks == checks_until_stuck) {
        log::error(
            "worker {} on CPU {} is stuck: it has done nothing for {} ms; see what else runs on that CPU, or restart "
            "the gateway",
            index, worker.cpu, checks_until_stuck * interval_ / std::chrono::milliseconds{1});
    }
}

void Watchdog::show_stuck_workers() {
    std::string line;
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        if (workers_[index].missed_checks >= checks_until_stuck) {
            line += fmt::format("{}worker {} is stuck", line.empty() ? "" : ", ", index);
        }
    }
    manager_.show_status(line);
    on_verdict(line);
}

}  // namespace isthmus
