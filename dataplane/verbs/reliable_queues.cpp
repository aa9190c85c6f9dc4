#include "dataplane/verbs/reliable_queues.hpp"

namespace isthmus::verbs {

ReliableQueues::ReliableQueues(const FabricPort& port, std::size_t owner, rte_mempool* pool, std::size_t most_pairs)
    : TakingTurns(owner),
      index(most_pairs),
      news(port, most_pairs),
      sends(pool, index, news),
      receives(pool, index, news),
      destroyed_(limits::handover_frames) {}

void ReliableQueues::poll(Worker& worker, Burst<Completion>& completions) {
    if (!is_running(worker)) [[unlikely]] {
        return;
    }
    std::optional<Fault> fault = sends.is_idle() ? std::nullopt : sends.complete(worker);
    if (!fault && completions.room() >= burst_size) {
        fault = receives.poll(worker, completions);
    }
    news.tell(worker);
    if (forgetting_ != nullptr || !destroyed_.empty()) [[unlikely]] {
        forget_destroyed(worker);
    }
    if (fault) [[unlikely]] {
        stop(worker, fault);
    }
}

void ReliableQueues::post(Worker& worker, std::span<SendRequest> requests) {
    if (is_running(worker)) [[likely]] {
        sends.post(worker, requests);
        return;
    }
    for (const SendRequest& request : requests) {
        worker.drop(request.mbuf, Drop::not_connected);
    }
}

// A pair counts against the limit until its news is told, which bounds that.
void ReliableQueues::forget_destroyed(Worker& worker) {
    while ((forgetting_ != nullptr || !destroyed_.pop({&forgetting_, 1}).empty()) &&
           !news.is_untold(forgetting_->qpn)) {
        for (std::size_t left = sends.discard(*forgetting_); left != 0; --left) {
            worker.count_drop(Drop::connection_lost);
        }
        std::exchange(forgetting_, nullptr)->is_forgotten.store(true, std::memory_order_release);
    }
}

void ReliableQueues::withdraw_requests() {
    while (!destroyed_.pop({&forgetting_, 1}).empty()) {
    }
    forgetting_ = nullptr;
}

}  // namespace isthmus::verbs
