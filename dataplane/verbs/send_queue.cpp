#include "dataplane/verbs/send_queue.hpp"

#include "dataplane/worker/worker.hpp"

namespace isthmus::verbs {

SendQueue::SendQueue(rte_mempool* pool) : gatherer_(pool) {
    for (std::size_t i = 0; i < longest_chain; ++i) {
        chain_[i].sg_list = segments_[i].data();
        chain_[i].opcode = IBV_WR_SEND;
    }
}

void SendQueue::open(const Adapter& adapter, const HardwareQueue& hardware, const MemoryKeys& keys) {
    adapter_ = &adapter;
    pair_ = hardware.pair();
    capacity_ = hardware.capacity();
    gatherer_.open(keys, capacity_.segments);
    in_flight_.assign(capacity_.depth, nullptr);
}

std::size_t SendQueue::discard() {
    const std::size_t count = posted_ - completed_;
    free_until(posted_);
    return count;
}

std::optional<Fault> SendQueue::post(Worker& worker, std::span<SendRequest> requests) {
    std::optional<Fault> fault;
    if (posted_ - completed_ + requests.size() > capacity_.depth) [[unlikely]] {
        fault = complete(worker);
    }
    const std::size_t room = fault ? 0 : capacity_.depth - (posted_ - completed_);
    std::size_t count = 0;
    std::uint64_t bytes = 0;
    for (SendRequest& request : requests) {
        const SendHandle& to = handle_of(request);
        if (count == room || to.adapter != adapter_) [[unlikely]] {
            worker.drop(request.mbuf, fault || to.adapter != adapter_ ? Drop::queue_pair_down : Drop::tx_queue_full);
            continue;
        }
        ibv_send_wr& work = chain_[count];
        work.num_sge = gatherer_.gather(request.mbuf, work.sg_list);
        if (work.num_sge == 0) [[unlikely]] {
            worker.drop(request.mbuf, Drop::no_buffer);
            continue;
        }
        in_flight_[(posted_ + count++) & (capacity_.depth - 1)] = request.mbuf;
        work.wr_id = posted_ + count;
        work.next = &work + 1;
        work.send_flags = request.mbuf->pkt_len <= capacity_.inline_size ? IBV_SEND_INLINE : 0;
        work.wr.ud = {to.handle, to.qpn.value, to.qkey.value};
        bytes += request.mbuf->pkt_len;
    }
    if (count == 0) {
        return fault;
    }
    chain_[count - 1].next = nullptr;
    chain_[count - 1].send_flags |= IBV_SEND_SIGNALED;
    // After a refusal nobody knows how many were taken, so all count as posted until the queue pair is reset.
    posted_ += count;
    progress_.posted.store(posted_, std::memory_order_release);
    ibv_send_wr* refused = nullptr;
    if (const int status = ibv_post_send(pair_, chain_.data(), &refused); status != 0) [[unlikely]] {
        return Fault{Fault::Kind::post_send, std::abs(status)};
    }
    traffic_.add(count, bytes);
    return std::nullopt;
}

std::optional<Fault> SendQueue::complete(Worker& worker) {
    std::array<ibv_wc, longest_chain> space;  // each frees at least one place, so one call makes room for any chain
    const int count = ibv_poll_cq(pair_->send_cq, space.size(), space.data());
    if (count < 0) [[unlikely]] {
        return Fault{Fault::Kind::poll, EIO};
    }
    for (const ibv_wc& completion : std::span{space}.first(count)) {
        if (completion.wr_id - completed_ > posted_ - completed_) [[unlikely]] {
            return Fault{Fault::Kind::poll, EPROTO};
        }
        if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
            if (completion.status != IBV_WC_WR_FLUSH_ERR) {
                free_until(completion.wr_id);
                worker.count_drop(Drop::completion_error);
            }
            return Fault{Fault::Kind::send, completion.status, completion.vendor_err};
        }
        free_until(completion.wr_id);
    }
    return std::nullopt;
}

void SendQueue::free_until(std::uint64_t position) {
    while (completed_ != position) {
        const std::size_t first = completed_ & (capacity_.depth - 1);
        const std::size_t count = std::min<std::size_t>(position - completed_, capacity_.depth - first);
        rte_pktmbuf_free_bulk(&in_flight_[first], count);
        completed_ += count;
    }
    progress_.completed.store(completed_, std::memory_order_release);
}

}  // namespace isthmus::verbs
