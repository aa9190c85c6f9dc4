// Shares a device's queues among the workers. Each queue belongs to one. A worker with no send queue hands its frames
// to one that has, always the same, so a flow stays in order.
#pragma once

#include "dataplane/ethernet/device.hpp"
#include "dataplane/worker/handover.hpp"

struct rte_mbuf;

namespace isthmus {

class Worker;

/// Replaces each frame that a device with this plan must not be given by a copy in `pool`, and keeps the order.
std::span<rte_mbuf*> copy_unsendable(Worker& worker, std::span<rte_mbuf*> frames, const DevicePlan& plan,
                                     rte_mempool* pool);

class Queues {
public:
    explicit Queues(const Device& device);

    /// Also sends what other workers handed over. Returns the part of `space` that was filled.
    std::span<rte_mbuf*> receive(Worker& worker, std::span<rte_mbuf*> space);
    /// What the queue or the ring does not take is dropped: a worker never waits.
    void transmit(Worker& worker, std::span<rte_mbuf*> frames);

private:
    struct alignas(RTE_CACHE_LINE_SIZE) Share {
        std::vector<std::uint16_t> rx_queues;
        std::size_t next_rx = 0;
        std::uint16_t tx_queue = 0;
        std::optional<std::size_t> sender;  // the worker that sends for it, if it has no send queue
    };

    void send(Worker& worker, const Share& share, std::span<rte_mbuf*> frames) const;

    const Device& device_;
    const bool takes_any_frame_;
    std::vector<Share> shares_;  // by worker
    Handover<rte_mbuf*> handover_;
};

}  // namespace isthmus
