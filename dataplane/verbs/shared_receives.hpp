// The receive queue that one worker's reliable pairs share. Each receive is a row of mbufs. A message takes those that
// it has filled; they are replaced, and the row is posted again with the rest untouched.
#pragma once

#include "dataplane/verbs/hardware_queue.hpp"
#include "dataplane/verbs/memory_keys.hpp"
#include "dataplane/verbs/pair_news.hpp"
#include "dataplane/verbs/reliable_hardware.hpp"
#include "lib/roce/mtu.hpp"

struct rte_mempool;

namespace isthmus::verbs {

class SharedReceives {
public:
    static constexpr unsigned segment_size = largest_ib_mtu;
    static constexpr unsigned largest_message = segment_size * SharedHardware::scattered;

    SharedReceives(rte_mempool* pool, PairIndex& index, PairNews& news) : pool_(pool), index_(index), news_(news) {}

    /// Posts all its buffers.
    Result<> open(const SharedHardware& hardware, const MemoryKeys& keys);
    /// Once the adapter has let go of them: frees all its buffers.
    void discard();

    /// `completions` has room for a burst.
    std::optional<Fault> poll(Worker& worker, Burst<Completion>& completions);

    /// Any thread. By the time that it has grown by two, all that had completed before has been polled.
    std::uint64_t sweeps() const { return sweeps_.load(std::memory_order_acquire); }
    const Traffic& traffic() const { return traffic_; }

private:
    struct Row {
        ibv_recv_wr request{};
        std::array<ibv_sge, SharedHardware::scattered> segments{};
        std::array<rte_mbuf*, SharedHardware::scattered> buffers{};
    };

    /// Puts new buffers in place of the first `count`. False if the pool has too few.
    bool renew(Row& row, std::size_t count);
    /// Null if its buffers cannot be replaced.
    rte_mbuf* take_message(Row& row, std::uint32_t size);
    std::optional<Drop> accept(const ibv_wc& work, Burst<Completion>& completions);
    std::optional<Fault> post(ibv_recv_wr* chain);

    rte_mempool* pool_;
    PairIndex& index_;
    PairNews& news_;
    ibv_srq* queue_ = nullptr;
    ibv_cq* completions_ = nullptr;
    MemoryKeys::Cursor keys_;
    std::vector<Row> rows_;
    std::size_t since_sweep_ = 0;
    std::atomic<std::uint64_t> sweeps_{0};
    Traffic traffic_;
};

}  // namespace isthmus::verbs
