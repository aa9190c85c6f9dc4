#include "dataplane/tables/reclaimer.hpp"

#include <rte_malloc.h>
#include <rte_rcu_qsbr.h>

#include <utility>

#include "dataplane/dpdk/allocation.hpp"

namespace isthmus {
namespace {

// A bulk change does not return to the event loop for a long time, and must not pile up garbage meanwhile.
constexpr std::size_t largest_batch = 256;

}  // namespace

Reclaimer::Reclaimer(std::size_t readers)
    : rcu_(static_cast<rte_rcu_qsbr*>(
               allocated(rte_zmalloc("rcu", rte_rcu_qsbr_get_memsize(readers), RTE_CACHE_LINE_SIZE), "RCU")),
           rte_free) {
    rte_rcu_qsbr_init(rcu_.get(), readers);
    for (std::size_t reader = 0; reader < readers; ++reader) {
        rte_rcu_qsbr_thread_register(rcu_.get(), reader);
    }
}

Reclaimer::~Reclaimer() = default;

void Reclaimer::online(std::size_t reader) const {
    rte_rcu_qsbr_thread_online(rcu_.get(), reader);
}

void Reclaimer::offline(std::size_t reader) const {
    rte_rcu_qsbr_thread_offline(rcu_.get(), reader);
}

void Reclaimer::quiescent(std::size_t reader) const {
    rte_rcu_qsbr_quiescent(rcu_.get(), reader);
}

void Reclaimer::retire(Garbage garbage) {
    open_.push_back(std::move(garbage));
    if (open_.size() < largest_batch) {
        return;
    }
    seal();
    // Actions are left to collect(): they would run in the middle of the caller's change.
    while (!batches_.empty() && batches_.front().actions.empty() && is_ripe(batches_.front())) {
        batches_.pop_front();
    }
}

void Reclaimer::collect() {
    seal();
    while (!batches_.empty() && is_ripe(batches_.front())) {
        const auto actions = std::move(batches_.front().actions);
        batches_.pop_front();
        for (const auto& action : actions) {
            action();
        }
    }
}

void Reclaimer::seal() {
    if (open_.empty() && actions_.empty()) {
        return;
    }
    batches_.push_back({std::exchange(open_, {}), std::exchange(actions_, {}), rte_rcu_qsbr_start(rcu_.get())});
    // Pairs with the fence in a reader that comes online: we see it online, or it sees the tables as they are now.
    std::atomic_thread_fence(std::memory_order_seq_cst);
}

bool Reclaimer::is_ripe(Batch& batch) const {
    batch.unreachable = batch.unreachable || rte_rcu_qsbr_check(rcu_.get(), batch.grace_token, false) == 1;
    for (; batch.unreachable && batch.stage < queues_.size(); ++batch.stage) {
        const std::vector<const Watermark*>& queues = queues_.at(batch.stage);
        while (batch.posted.size() < queues.size()) {
            batch.posted.push_back(queues[batch.posted.size()]->posted.load(std::memory_order_acquire));
        }
        for (std::size_t queue = 0; queue < queues.size(); ++queue) {
            if (queues[queue]->completed.load(std::memory_order_acquire) < batch.posted[queue]) {
                return false;
            }
        }
        batch.posted.clear();
    }
    return batch.unreachable;
}

}  // namespace isthmus
