// All that one worker runs for its reliable pairs.
#pragma once

#include "dataplane/dpdk/ring.hpp"
#include "dataplane/verbs/reliable_sends.hpp"
#include "dataplane/verbs/shared_receives.hpp"
#include "dataplane/verbs/turn.hpp"

namespace isthmus::verbs {

class ReliableQueues : public TakingTurns {
public:
    ReliableQueues(const FabricPort& port, std::size_t owner, rte_mempool* pool, std::size_t most_pairs);

    /// The owner.
    void poll(Worker& worker, Burst<Completion>& completions);
    /// The owner.
    void post(Worker& worker, std::span<SendRequest> requests);

    /// For a pair whose queue pair has been destroyed: the worker frees what it left. False if it must be asked again.
    bool ask_to_forget(PairState& pair) { return destroyed_.push(&pair); }
    /// While stopped.
    void withdraw_requests();

    PairIndex index;
    PairNews news;
    ReliableSends sends;
    SharedReceives receives;
    std::optional<SharedHardware> hardware;  // the control thread's

private:
    [[gnu::cold]] void forget_destroyed(Worker& worker);

    Ring<PairState*> destroyed_;
    PairState* forgetting_ = nullptr;
};

}  // namespace isthmus::verbs
