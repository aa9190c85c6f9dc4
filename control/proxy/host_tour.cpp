#include "control/proxy/host_tour.hpp"

#include <utility>

namespace isthmus {

HostTour::HostTour(EventLoop& loop, const HostFinder& finder, unsigned hosts_per_millisecond,
                   std::function<void(const HostKey&)> visit, std::function<void()> begin_round)
    : finder_(finder),
      hosts_per_step_(hosts_per_millisecond),
      visit_(std::move(visit)),
      begin_round_(std::move(begin_round)),
      timer_(loop, [this] { step(); }) {}

void HostTour::start(Duration pause_between_rounds, std::optional<unsigned> rounds) {
    pause_ = pause_between_rounds;
    rounds_left_ = rounds;
    last_.reset();
    timer_.fire_in({});
}

void HostTour::stop() {
    rounds_left_ = 0U;
    timer_.fire_at(std::nullopt);
}

void HostTour::step() {
    if (!last_) {
        begin_round_();
    }
    const auto& hosts = finder_.hosts();
    for (unsigned count = 0; count < hosts_per_step_; ++count) {
        const auto next = last_ ? hosts.upper_bound(*last_) : hosts.begin();
        if (next == hosts.end()) {
            last_.reset();
            if (rounds_left_) {
                --*rounds_left_;
            }
            if (is_running()) {
                timer_.fire_in(pause_);
            }
            return;
        }
        last_ = next->first;
        visit_(*last_);
    }
    timer_.fire_in(std::chrono::milliseconds{1});
}

}  // namespace isthmus
