// A queue pair's receives, on the worker that owns it. The adapter writes straight into mbufs.
#pragma once

#include "dataplane/verbs/acceptance.hpp"
#include "dataplane/verbs/hardware_queue.hpp"
#include "dataplane/verbs/memory_keys.hpp"
#include "dataplane/worker/counters.hpp"

struct rte_mempool;

namespace isthmus::verbs {

class ReceiveQueue {
public:
    explicit ReceiveQueue(rte_mempool* pool) : pool_(pool) {}
    ReceiveQueue(const ReceiveQueue&) = delete;
    ReceiveQueue& operator=(const ReceiveQueue&) = delete;
    ~ReceiveQueue() = default;

    void open(const HardwareQueue& hardware, const MemoryKeys& keys);
    /// Once the adapter has let go of them: frees the buffers that were posted.
    void discard();

    /// Posts buffers in whole chains, as far as the pool has any.
    std::optional<Fault> refill();
    /// `completions` has room for a burst.
    std::optional<Fault> poll(Worker& worker, const Acceptance& acceptance, Burst<Completion>& completions);

    const Traffic& traffic() const { return traffic_; }

private:
    rte_mbuf*& slot(std::uint64_t position) { return posted_buffers_[position & (posted_buffers_.size() - 1)]; }

    rte_mempool* pool_;
    ibv_qp* pair_ = nullptr;
    MemoryKeys::Cursor keys_;
    std::size_t chain_size_ = 0;  // divides the depth
    std::uint64_t posted_ = 0;
    std::uint64_t taken_ = 0;
    std::vector<rte_mbuf*> posted_buffers_;
    std::array<ibv_recv_wr, burst_size> chain_{};
    std::array<ibv_sge, burst_size> segments_{};
    Traffic traffic_;
};

}  // namespace isthmus::verbs
