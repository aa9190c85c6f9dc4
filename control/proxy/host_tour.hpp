// Visits every known host, at a pace that leaves room for other ARP and ND.
#pragma once

#include "control/event_loop.hpp"
#include "lib/proxy/host_finder.hpp"

namespace isthmus {

class HostTour {
public:
    HostTour(EventLoop& loop, const HostFinder& finder, unsigned hosts_per_millisecond,
             std::function<void(const HostKey&)> visit, std::function<void()> begin_round);

    /// From the first host, at once. Without a number of rounds it goes on until it is stopped.
    void start(Duration pause_between_rounds, std::optional<unsigned> rounds);
    void stop();
    bool is_running() const { return rounds_left_ != 0U; }

private:
    void step();

    const HostFinder& finder_;
    unsigned hosts_per_step_;
    std::function<void(const HostKey&)> visit_;
    std::function<void()> begin_round_;
    Duration pause_{};
    std::optional<unsigned> rounds_left_ = 0U;
    std::optional<HostKey> last_;
    Trigger timer_;
};

}  // namespace isthmus
