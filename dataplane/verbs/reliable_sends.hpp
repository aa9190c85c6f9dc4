// The sends of one worker's reliable pairs. Their messages, posted or waiting, share one budget of buffers. None points
// into the tables, so a stalled one holds up no reclamation.
#pragma once

#include "dataplane/verbs/gatherer.hpp"
#include "dataplane/verbs/hardware_queue.hpp"
#include "dataplane/verbs/pair_news.hpp"
#include "dataplane/verbs/reliable_hardware.hpp"

namespace isthmus::verbs {

class ReliableSends {
public:
    ReliableSends(rte_mempool* pool, PairIndex& index, PairNews& news);
    ReliableSends(const ReliableSends&) = delete;
    ReliableSends& operator=(const ReliableSends&) = delete;
    ~ReliableSends() = default;

    void open(const SharedHardware& hardware, const MemoryKeys& keys);
    /// Once the adapter has let go of them: frees the pair's messages, and says how many.
    std::size_t discard(PairState& pair);

    void post(Worker& worker, std::span<SendRequest> requests);
    /// Frees what has completed, and posts what had to wait.
    std::optional<Fault> complete(Worker& worker);
    bool is_idle() const { return buffers_ == 0; }

    const Traffic& traffic() const { return traffic_; }

private:
    using Segments = std::array<ibv_sge, SharedHardware::most_gathered>;

    bool has_room(const PairState& pair, unsigned buffers) const;
    std::optional<Drop> enqueue(PairState& pair, rte_mbuf*& mbuf);
    /// False while some still wait.
    bool post_waiting(Worker& worker, PairState& pair);
    void drop_waiting(Worker& worker, PairState& pair);
    void on_completion(Worker& worker, PairState& pair, const ibv_wc& completion);
    /// Returns the one after it.
    QueuedMessage* release(PairState& pair, QueuedMessage* message);

    Gatherer gatherer_;
    PairIndex& index_;
    PairNews& news_;
    ibv_cq* completions_ = nullptr;
    SharedHardware::Capacity capacity_;
    unsigned buffers_ = 0;
    std::vector<QueuedMessage> messages_;
    QueuedMessage* free_ = nullptr;
    std::vector<PairState*> waiting_;  // those with messages that are not posted
    std::array<ibv_send_wr, SharedHardware::deepest_send_queue> chain_{};
    std::array<Segments, SharedHardware::deepest_send_queue> segments_{};
    Traffic traffic_;
};

}  // namespace isthmus::verbs
