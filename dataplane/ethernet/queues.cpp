#include "dataplane/ethernet/queues.hpp"

#include <rte_ethdev.h>

#include <algorithm>

#include "dataplane/capture/taps.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

std::span<rte_mbuf*> copy_unless(const auto& is_sendable, Worker& worker, std::span<rte_mbuf*> frames,
                                 rte_mempool* pool) {
    auto kept = std::find_if_not(frames.begin(), frames.end(), is_sendable);
    for (rte_mbuf* frame : std::span{kept, frames.end()}) {
        if (!is_sendable(frame)) {
            const OwnedMbuf original{frame};
            frame = rte_pktmbuf_copy(original.get(), pool, 0, UINT32_MAX);
        }
        if (frame == nullptr) {
            worker.count_drop(Drop::no_buffer);
        } else {
            *kept++ = frame;
        }
    }
    return {frames.begin(), kept};
}

}  // namespace

// All that is read here lies in the mbuf's first cache line.
std::span<rte_mbuf*> copy_unsendable(Worker& worker, std::span<rte_mbuf*> frames, const DevicePlan& plan,
                                     rte_mempool* pool) {
    const auto is_short = [most = plan.most_segments](const rte_mbuf* frame) { return frame->nb_segs <= most; };
    const auto is_plain = [pool](const rte_mbuf* frame) {
        return frame->nb_segs == 1 && frame->pool == pool && is_writable(frame);
    };
    return plan.fast_free ? copy_unless(is_plain, worker, frames, pool) : copy_unless(is_short, worker, frames, pool);
}

Queues::Queues(const Device& device)
    : device_(device),
      takes_any_frame_(device.plan().most_segments == UINT16_MAX),
      shares_(device.settings().worker_count),
      handover_(shares_.size()) {
    // Each device starts at another worker, so that several with one queue do not all fall to the first.
    const std::vector<std::size_t>& workers = device.settings().workers;
    const auto owner_of = [&](std::size_t queue) { return workers[(device.id() + queue) % workers.size()]; };
    for (std::uint16_t queue = 0; queue < device.plan().rx_queues; ++queue) {
        shares_[owner_of(queue)].rx_queues.push_back(queue);
    }
    const std::size_t senders = std::min<std::size_t>(device.plan().tx_queues, workers.size());
    if (senders == 0) {
        throw std::runtime_error{"the device has no send queue"};
    }
    std::vector<bool> sends(shares_.size());
    for (std::size_t queue = 0; queue < senders; ++queue) {
        shares_[owner_of(queue)].tx_queue = queue;
        sends[owner_of(queue)] = true;
    }
    for (std::size_t worker = 0; worker < shares_.size(); ++worker) {
        if (!sends[worker]) {
            shares_[worker].sender = owner_of(worker % senders);
            handover_.connect(worker, owner_of(worker % senders), limits::handover_frames);
        }
    }
}

std::span<rte_mbuf*> Queues::receive(Worker& worker, std::span<rte_mbuf*> space) {
    Share& share = shares_[worker.index()];
    worker.note_handed(
        handover_.drain(worker.index(), [&](std::span<rte_mbuf*> frames) { send(worker, share, frames); }));
    // Vector drivers deliver nothing into a remainder of a few places, so one queue fills the burst.
    std::size_t count = 0;
    for (std::size_t tried = 0; count == 0 && tried < share.rx_queues.size(); ++tried) {
        count = rte_eth_rx_burst(device_.id(), share.rx_queues[share.next_rx], space.data(), space.size());
        share.next_rx = share.next_rx + 1 == share.rx_queues.size() ? 0 : share.next_rx + 1;
    }
    worker.note_received(count);
    if (const capture::Taps* const taps = count != 0 ? worker.taps() : nullptr) [[unlikely]] {
        taps->on_frames(worker.index(), device_.id(), capture::Direction::in, space.first(count));
    }
    return space.first(count);
}

void Queues::transmit(Worker& worker, std::span<rte_mbuf*> frames) {
    const Share& share = shares_[worker.index()];
    if (!takes_any_frame_) {
        frames = copy_unsendable(worker, frames, device_.plan(), device_.pool().get());
    }
    if (const capture::Taps* const taps = worker.taps()) [[unlikely]] {
        taps->on_frames(worker.index(), device_.id(), capture::Direction::out, frames);
    }
    if (share.sender) {
        worker.drop(handover_.push(worker.index(), *share.sender, frames), Drop::handover_full);
    } else {
        send(worker, share, frames);
    }
}

void Queues::send(Worker& worker, const Share& share, std::span<rte_mbuf*> frames) const {
    const std::size_t sent = rte_eth_tx_burst(device_.id(), share.tx_queue, frames.data(), frames.size());
    worker.drop(frames.subspan(sent), Drop::tx_queue_full);
}

}  // namespace isthmus
