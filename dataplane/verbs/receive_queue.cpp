#include "dataplane/verbs/receive_queue.hpp"

#include "dataplane/capture/taps.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus::verbs {

// The header area goes into the headroom, so that the payload begins a cache line.
static_assert(RTE_PKTMBUF_HEADROOM >= header_area_size);

void ReceiveQueue::open(const HardwareQueue& hardware, const MemoryKeys& keys) {
    pair_ = hardware.pair();
    keys_ = MemoryKeys::Cursor{keys};
    posted_buffers_.assign(hardware.capacity().depth, nullptr);
    posted_ = taken_ = 0;  // or a chain of another size could straddle the end of the slots
    chain_size_ = std::clamp<std::size_t>(hardware.capacity().depth / 4, 1, burst_size);
    for (std::size_t i = 0; i < chain_size_; ++i) {
        chain_[i] = {.next = i + 1 < chain_size_ ? &chain_[i + 1] : nullptr, .sg_list = &segments_[i], .num_sge = 1};
    }
}

void ReceiveQueue::discard() {
    for (; taken_ != posted_; ++taken_) {
        rte_pktmbuf_free(slot(taken_));
    }
}

std::optional<Fault> ReceiveQueue::refill() {
    while (posted_ - taken_ + chain_size_ <= posted_buffers_.size()) {
        rte_mbuf** const buffers = &slot(posted_);
        if (rte_pktmbuf_alloc_bulk(pool_, buffers, chain_size_) != 0) [[unlikely]] {
            break;
        }
        for (std::size_t i = 0; i < chain_size_; ++i) {
            const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(data_of(buffers[i])) - header_area_size;
            keys_.seek(address);
            // Room for any datagram: one that does not fit would put the queue pair into the error state.
            segments_[i] = {address, header_area_size + largest_ib_mtu, keys_.key()};
            chain_[i].wr_id = posted_ + i;
        }
        posted_ += chain_size_;
        ibv_recv_wr* refused = nullptr;
        if (const int status = ibv_post_recv(pair_, chain_.data(), &refused); status != 0) [[unlikely]] {
            return Fault{Fault::Kind::post_receive, std::abs(status)};
        }
    }
    return std::nullopt;
}

std::optional<Fault> ReceiveQueue::poll(Worker& worker, const Acceptance& acceptance, Burst<Completion>& completions) {
    std::array<ibv_wc, burst_size> space;
    const int count = ibv_poll_cq(pair_->recv_cq, space.size(), space.data());
    if (count <= 0) {
        return count == 0 ? refill() : Fault{Fault::Kind::poll, EIO};
    }
    worker.note_received(count);
    for (std::size_t i = 0; i < std::min<std::size_t>(count, posted_ - taken_); ++i) {
        rte_prefetch0(data_of(slot(taken_ + i)));
    }
    const std::uint64_t first = taken_;
    std::uint64_t bytes = 0;
    std::optional<Fault> fault;
    for (const ibv_wc& work : std::span{space}.first(count)) {
        if (work.status != IBV_WC_SUCCESS) [[unlikely]] {
            if (work.status != IBV_WC_WR_FLUSH_ERR) {
                worker.count_drop(Drop::completion_error);
            }
            fault = Fault{Fault::Kind::receive, work.status, work.vendor_err};
            break;
        }
        if (work.wr_id != taken_ || taken_ == posted_) [[unlikely]] {
            fault = Fault{Fault::Kind::poll, EPROTO};  // a receive queue completes in order
            break;
        }
        rte_mbuf* const mbuf = slot(taken_++);
        const auto& area = *reinterpret_cast<const Grh*>(data_of(mbuf) - header_area_size);
        Completion& completion = completions.add();
        if (const auto refusal = acceptance.check(work, area, completion)) [[unlikely]] {
            completions.pop();
            if (const capture::Taps* const taps = worker.taps()) {
                taps->note_refused(mbuf, std::max<std::size_t>(work.byte_len, header_area_size) - header_area_size,
                                   static_cast<InterfaceId>(acceptance.context));
            }
            worker.drop(mbuf, *refusal);
            continue;
        }
        mbuf->pkt_len = mbuf->data_len = work.byte_len - header_area_size;
        completion.mbuf = mbuf;
        bytes += mbuf->pkt_len;
    }
    traffic_.add(taken_ - first, bytes);
    return fault ? fault : refill();
}

}  // namespace isthmus::verbs
