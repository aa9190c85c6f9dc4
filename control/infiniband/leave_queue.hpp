// Holds a port's leaves back until the joins before them are gone from the gateway and from the fabric.
//
// A late copy of a join would undo a leave that has overtaken it, and nobody would know of the membership.
#pragma once

#include <deque>

#include "control/event_loop.hpp"
#include "dataplane/tables/reclaimer.hpp"
#include "lib/base/lifetime.hpp"

namespace isthmus {

class LeaveQueue {
public:
    /// `workers` is null for a port whose requests pass no worker.
    LeaveQueue(EventLoop& loop, Reclaimer* workers);

    void on_join_ended();
    void add(std::function<void()> send);
    /// For a stop: later leaves do not wait for the workers, as one of their send queues may have stalled for good.
    void hurry() { workers_ = nullptr; }

private:
    struct Leave {
        Instant due;
        std::function<void()> send;
    };

    void after_queued_sends(std::function<void()> action);
    void send_due();

    Reclaimer* workers_;
    Instant joins_gone_at_;
    std::deque<Leave> waiting_;
    Trigger timer_;
    Lifetime lifetime_;
};

}  // namespace isthmus
