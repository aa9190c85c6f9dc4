// Receive-side scaling in software, for a queue that only one worker can poll.
#pragma once

#include "dataplane/ip/spreading.hpp"
#include "dataplane/packet.hpp"
#include "dataplane/worker/handover.hpp"

namespace isthmus {

class Worker;

class Spreader {
public:
    Spreader(const Spreading& spreading, std::size_t worker_count);

    /// Each flow goes to one worker, and so stays in order. This worker's own go to the IP stages at once.
    void spread(Worker& worker, std::span<Packet> packets);
    /// Gives the IP stages what others have spread to this worker.
    void collect(Worker& worker);

private:
    std::vector<std::size_t> workers_;
    Handover<Packet> handover_;
};

}  // namespace isthmus
