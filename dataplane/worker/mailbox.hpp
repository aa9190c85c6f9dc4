// The two rings between one worker and the control thread.
#pragma once

#include "dataplane/dpdk/ring.hpp"
#include "dataplane/tables/reclaimer.hpp"
#include "dataplane/worker/doorbell.hpp"
#include "dataplane/worker/limits.hpp"
#include "dataplane/worker/messages.hpp"

namespace isthmus {

/// When a ring is full the newest message is dropped: a packet is counted, and a miss or its answer is asked again.
struct Mailbox {
    Ring<Event> events{limits::events_per_worker};
    Ring<Command> commands{limits::commands_per_worker};
    /// Commands point at endpoints, so their ring counts as a send queue.
    Watermark command_progress;
    /// No wake-up is lost: the worker sets the flag and then reads the ring, the control thread fills the ring and then
    /// reads the flag, and each has a full fence in between.
    Doorbell worker_bell;
    std::atomic<bool> worker_asleep{false};
};

}  // namespace isthmus
