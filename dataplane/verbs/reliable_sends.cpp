#include "dataplane/verbs/reliable_sends.hpp"

#include "dataplane/fabric/reliable_settings.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus::verbs {
namespace {

/// If traffic has moved back, what waits in the other pair is the newer, and waits for this one.
bool is_held_back(const PairState& pair) {
    const PairState* const earlier = pair.earlier.load(std::memory_order_acquire);
    if (earlier == nullptr || earlier->has_ended()) {
        return false;
    }
    return pair.is_followed_back.load() ? earlier->posted != earlier->completed : earlier->oldest != nullptr;
}

}  // namespace

ReliableSends::ReliableSends(rte_mempool* pool, PairIndex& index, PairNews& news)
    : gatherer_(pool), index_(index), news_(news), messages_(ReliableSettings::queued_buffers) {
    waiting_.reserve(messages_.size());
    for (QueuedMessage& message : messages_) {
        message.next = std::exchange(free_, &message);
    }
}

void ReliableSends::open(const SharedHardware& hardware, const MemoryKeys& keys) {
    completions_ = hardware.sent();
    capacity_ = hardware.capacity();
    gatherer_.open(keys, capacity_.gathered);
}

std::size_t ReliableSends::discard(PairState& pair) {
    std::size_t count = 0;
    for (; pair.oldest != nullptr; ++count) {
        pair.oldest = release(pair, pair.oldest);
    }
    pair.unposted = nullptr;
    pair.completed = pair.posted;
    if (std::exchange(pair.is_waiting, false)) {
        std::erase(waiting_, &pair);
    }
    return count;
}

void ReliableSends::post(Worker& worker, std::span<SendRequest> requests) {
    // All are queued before any is posted, so that each pair's doorbell rings once.
    const auto known = std::ssize(waiting_);
    for (SendRequest& request : requests) {
        if (const auto refusal = enqueue(pair_of(request), request.mbuf)) [[unlikely]] {
            worker.drop(request.mbuf, *refusal);
        }
    }
    const auto is_done = [&](PairState* pair) { return post_waiting(worker, *pair); };
    waiting_.erase(std::remove_if(waiting_.begin() + known, waiting_.end(), is_done), waiting_.end());
}

// Half of the budget is for pairs that keep no more than one message's worth, so that dead peers starve nobody. Of the
// other half a pair gets as much as it leaves free.
bool ReliableSends::has_room(const PairState& pair, unsigned buffers) const {
    const unsigned own = pair.buffers + buffers;
    const unsigned all = buffers_ + buffers;
    return own <= SharedHardware::most_gathered ? all <= capacity_.queued_buffers
                                                : all + own <= capacity_.queued_buffers / 2;
}

std::optional<Drop> ReliableSends::enqueue(PairState& pair, rte_mbuf*& mbuf) {
    if (pair.has_ended()) {
        return Drop::not_connected;
    }
    // If it has to be copied, that is done now, so that the budget counts the buffers that stay.
    if (gatherer_.gather(mbuf, segments_.front().data()) == 0) {
        return Drop::no_buffer;
    }
    if (!has_room(pair, mbuf->nb_segs)) {
        return Drop::connection_queue_full;
    }
    buffers_ += mbuf->nb_segs;
    pair.buffers += mbuf->nb_segs;
    QueuedMessage* const message = std::exchange(free_, free_->next);
    *message = {mbuf};
    (pair.oldest == nullptr ? pair.oldest : pair.newest->next) = message;
    pair.newest = message;
    if (!std::exchange(pair.is_waiting, true)) {
        pair.unposted = message;
        waiting_.push_back(&pair);
    }
    return std::nullopt;
}

bool ReliableSends::post_waiting(Worker& worker, PairState& pair) {
    const PairState::Phase phase = pair.phase.load(std::memory_order_acquire);
    if (phase == PairState::Phase::ended) [[unlikely]] {
        drop_waiting(worker, pair);
    }
    const bool may_send = phase == PairState::Phase::ready && !is_held_back(pair);
    const std::size_t room = may_send ? capacity_.send_depth - (pair.posted - pair.completed) : 0;
    std::size_t count = 0;
    for (; count < room && pair.unposted != nullptr; ++count, pair.unposted = pair.unposted->next) {
        ibv_send_wr& work = chain_[count];
        work.wr_id = ++pair.posted;
        work.next = &work + 1;
        work.sg_list = segments_[count].data();
        work.num_sge = gatherer_.gather(pair.unposted->mbuf, work.sg_list);
        work.opcode = IBV_WR_SEND;
        work.send_flags = 0;
    }
    if (count != 0) {
        chain_[count - 1].next = nullptr;
        chain_[count - 1].send_flags = IBV_SEND_SIGNALED;
        // After a refusal all count as posted, until the queue pair is destroyed.
        if (ibv_send_wr* refused = nullptr; ibv_post_send(pair.pair, chain_.data(), &refused) != 0) [[unlikely]] {
            news_.note_failure(pair, rc::Failure::adapter);
        }
    }
    pair.is_waiting = pair.unposted != nullptr;
    return !pair.is_waiting;
}

void ReliableSends::drop_waiting(Worker& worker, PairState& pair) {
    QueuedMessage** link = &pair.oldest;
    while (*link != pair.unposted) {
        link = &(*link)->next;
    }
    for (*link = nullptr; pair.unposted != nullptr; pair.unposted = release(pair, pair.unposted)) {
        worker.count_drop(Drop::connection_lost);
    }
}

std::optional<Fault> ReliableSends::complete(Worker& worker) {
    std::array<ibv_wc, Burst<SendRequest>::capacity> space;
    const int count = ibv_poll_cq(completions_, space.size(), space.data());
    if (count < 0) [[unlikely]] {
        return Fault{Fault::Kind::poll, EIO};
    }
    worker.note_work(count);
    for (const ibv_wc& completion : std::span{space}.first(count)) {
        // It may be that of a pair that has gone, even of one with the same QPN.
        PairState* const pair = index_.find({completion.qp_num});
        if (pair != nullptr && completion.wr_id - pair->completed - 1 < pair->posted - pair->completed) [[likely]] {
            on_completion(worker, *pair, completion);
        }
    }
    std::erase_if(waiting_, [&](PairState* pair) { return post_waiting(worker, *pair); });
    return std::nullopt;
}

// A request that fails always completes, so all before this one have been acknowledged.
void ReliableSends::on_completion(Worker& worker, PairState& pair, const ibv_wc& completion) {
    const bool has_failed = completion.status != IBV_WC_SUCCESS;
    const std::uint64_t acknowledged = completion.wr_id - pair.completed - (has_failed ? 1 : 0);
    std::uint64_t bytes = 0;
    for (std::uint64_t count = 0; count < acknowledged; ++count) {
        bytes += pair.oldest->mbuf->pkt_len;
        pair.oldest = release(pair, pair.oldest);
    }
    pair.sent.add(acknowledged, bytes);
    traffic_.add(acknowledged, bytes);
    pair.completed = completion.wr_id;
    if (has_failed) [[unlikely]] {
        pair.oldest = release(pair, pair.oldest);
        worker.count_drop(Drop::connection_lost);
        news_.note_failure(pair, failure_of_send(completion.status));
    }
}

QueuedMessage* ReliableSends::release(PairState& pair, QueuedMessage* message) {
    buffers_ -= message->mbuf->nb_segs;
    pair.buffers -= message->mbuf->nb_segs;
    rte_pktmbuf_free(message->mbuf);
    return std::exchange(message->next, std::exchange(free_, message));
}

}  // namespace isthmus::verbs
