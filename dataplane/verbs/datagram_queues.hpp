// The two work queues of one datagram queue pair.
#pragma once

#include "dataplane/verbs/receive_queue.hpp"
#include "dataplane/verbs/send_queue.hpp"
#include "dataplane/verbs/turn.hpp"

namespace isthmus::verbs {

class DatagramQueues : public TakingTurns {
public:
    DatagramQueues(std::size_t owner, rte_mempool* pool) : TakingTurns(owner), sends(pool), receives(pool) {}

    /// The owner.
    void poll(Worker& worker, Burst<Completion>& completions);
    /// The owner.
    void post(Worker& worker, std::span<SendRequest> requests);

    SendQueue sends;
    ReceiveQueue receives;
    Published<Acceptance> acceptance;
};

}  // namespace isthmus::verbs
