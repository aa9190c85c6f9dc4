#pragma once

#include <vector>

namespace isthmus {

/// Who polls a port's queues, and who shares the work that comes from them.
struct Spreading {
    std::vector<std::size_t> pollers;
    std::vector<std::size_t> workers;

    /// Of the ring from one worker to another.
    unsigned ring_size() const;
    /// Of one worker's rings, together.
    unsigned packets_per_worker() const { return ring_size() * pollers.size(); }
    /// Of DPDK's heap, for a ring each way between every poller and each of that many workers.
    std::size_t memory(std::size_t worker_count) const;
};

}  // namespace isthmus
