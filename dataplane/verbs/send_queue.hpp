// A queue pair's sends, on the worker that owns it. A burst is one chain of requests, of which only the last asks for
// a completion. That one frees the buffers of all before it.
#pragma once

#include <infiniband/verbs.h>

#include "dataplane/tables/reclaimer.hpp"
#include "dataplane/verbs/address.hpp"
#include "dataplane/verbs/gatherer.hpp"
#include "dataplane/verbs/hardware_queue.hpp"
#include "dataplane/worker/counters.hpp"

namespace isthmus::verbs {

class SendQueue {
public:
    /// `pool` takes the copy of a packet that the adapter cannot gather.
    explicit SendQueue(rte_mempool* pool);
    SendQueue(const SendQueue&) = delete;
    SendQueue& operator=(const SendQueue&) = delete;
    ~SendQueue() = default;

    void open(const Adapter& adapter, const HardwareQueue& hardware, const MemoryKeys& keys);
    /// Once the adapter has let go of them: frees the sends that never completed, and says how many.
    std::size_t discard();

    /// What does not fit is dropped.
    std::optional<Fault> post(Worker& worker, std::span<SendRequest> requests);
    std::optional<Fault> complete(Worker& worker);
    bool is_idle() const { return posted_ == completed_; }

    const Watermark& progress() const { return progress_; }
    const Traffic& traffic() const { return traffic_; }

private:
    static constexpr std::size_t longest_chain = Burst<SendRequest>::capacity;
    using Segments = std::array<ibv_sge, HardwareQueue::most_segments>;

    void free_until(std::uint64_t position);

    Gatherer gatherer_;
    const Adapter* adapter_ = nullptr;
    ibv_qp* pair_ = nullptr;
    HardwareQueue::Capacity capacity_;
    std::uint64_t posted_ = 0;
    std::uint64_t completed_ = 0;
    std::vector<rte_mbuf*> in_flight_;  // by position, modulo the depth
    std::array<ibv_send_wr, longest_chain> chain_{};
    std::array<Segments, longest_chain> segments_{};
    Traffic traffic_;
    Watermark progress_;
};

}  // namespace isthmus::verbs
