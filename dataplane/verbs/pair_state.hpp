// What a worker knows of one of an adapter's reliable queue pairs, and how it finds that.
#pragma once

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/worker/counters.hpp"
#include "lib/base/hash.hpp"

struct ibv_qp;

namespace isthmus::verbs {

class ReliableQueues;

struct QueuedMessage {
    rte_mbuf* mbuf = nullptr;
    QueuedMessage* next = nullptr;
};

/// Handles and followers share it, so it may outlive the queue pair.
struct PairState {
    /// Whoever ends it has to report the failure, so that is reported once.
    enum class Phase : std::uint8_t { connecting, ready, ended };

    /// False if it had ended before.
    bool end() { return phase.exchange(Phase::ended) != Phase::ended; }
    bool has_ended() const { return phase.load(std::memory_order_acquire) == Phase::ended; }

    // Fixed before the worker can find it.
    ReliableQueues* queues = nullptr;
    ibv_qp* pair = nullptr;
    Qpn qpn;
    std::uint32_t largest_message = 0;
    Completion arrival;  // but for its mbuf

    std::atomic<Phase> phase{Phase::connecting};
    std::atomic<PairState*> next_in_bucket{nullptr};
    std::atomic<const PairState*> earlier{nullptr};
    std::atomic<bool> is_followed_back{false};  // `earlier` follows this one, since later
    std::atomic<bool> is_forgotten{false};      // the worker's last word

    // The worker's own. Messages are posted from `oldest` on, and wait from `unposted` on.
    QueuedMessage* oldest = nullptr;
    QueuedMessage* unposted = nullptr;
    QueuedMessage* newest = nullptr;
    std::uint64_t posted = 0;  // both begin at a number that no other pair reaches
    std::uint64_t completed = 0;
    unsigned buffers = 0;
    bool is_waiting = false;
    bool has_received = false;
    Traffic sent;
    Traffic received;
};
static_assert(sizeof(PairState) <= 256);

struct ReliableHandle final : AddressHandle {
    explicit ReliableHandle(std::shared_ptr<PairState> of) : AddressHandle(true), state(std::move(of)) {}

    std::shared_ptr<PairState> state;
};

inline PairState& pair_of(const SendRequest& request) {
    return *static_cast<const ReliableHandle&>(*request.handle).state;
}

/// One worker's pairs by QPN. The control thread writes it. What it erases stays until the worker has forgotten it.
/// A pair is linked by a release, after its fixed part and its own link are set, and find() acquires each link. The
/// worker releases `is_forgotten` after its last use of the pair.
class PairIndex {
public:
    explicit PairIndex(std::size_t expected) : buckets_(std::bit_ceil(expected)) {}

    PairState* find(Qpn qpn) {
        PairState* found = bucket_of(qpn).load(std::memory_order_acquire);
        while (found != nullptr && found->qpn != qpn) {
            found = found->next_in_bucket.load(std::memory_order_acquire);
        }
        return found;
    }

    void insert(PairState& pair) {
        pair.next_in_bucket = bucket_of(pair.qpn).load();
        bucket_of(pair.qpn) = &pair;
    }

    void erase(const PairState& pair) {
        for (auto* link = &bucket_of(pair.qpn); link->load() != nullptr; link = &link->load()->next_in_bucket) {
            if (link->load() == &pair) {
                *link = pair.next_in_bucket.load();
                return;
            }
        }
    }

private:
    std::atomic<PairState*>& bucket_of(Qpn qpn) { return buckets_[mix(qpn.value, 0) & (buckets_.size() - 1)]; }

    std::vector<std::atomic<PairState*>> buckets_;
};

}  // namespace isthmus::verbs
