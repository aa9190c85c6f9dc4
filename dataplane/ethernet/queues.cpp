#include "dataplane/ethernet/queues.hpp"

#include <rte_ethdev.h>

#include "dataplane/worker/worker.hpp"

namespace isthmus {

Queues::Queues(const Device& device)
    : device_(device), shares_(device.settings().worker_count), handover_(shares_.size()) {
    // Each device starts at another worker, so that several with one queue do not all fall to the first.
    const std::vector<std::size_t>& workers = device.settings().workers;
    const auto owner_of = [&](std::size_t queue) { return workers[(device.id() + queue) % workers.size()]; };
    for (std::uint16_t queue = 0; queue < device.rx_queues(); ++queue) {
        shares_[owner_of(queue)].rx_queues.push_back(queue);
    }
    const std::size_t senders = std::min<std::size_t>(device.tx_queues(), workers.size());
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
    return space.first(count);
}

void Queues::transmit(Worker& worker, std::span<rte_mbuf*> frames) {
    const Share& share = shares_[worker.index()];
    frames = flatten_long_chains(worker, frames);
    if (share.sender) {
        worker.drop(handover_.push(worker.index(), *share.sender, frames), Drop::handover_full);
    } else {
        send(worker, share, frames);
    }
}

std::span<rte_mbuf*> Queues::flatten_long_chains(Worker& worker, std::span<rte_mbuf*> frames) const {
    const std::uint16_t most_segments = device_.most_segments();
    std::size_t kept = 0;
    for (rte_mbuf* frame : frames) {
        if (frame->nb_segs > most_segments) [[unlikely]] {
            const OwnedMbuf chain{frame};
            frame = rte_pktmbuf_copy(chain.get(), device_.pool().get(), 0, UINT32_MAX);
            if (frame == nullptr) {
                worker.count_drop(Drop::no_buffer);
                continue;
            }
        }
        frames[kept++] = frame;
    }
    return frames.first(kept);
}

void Queues::send(Worker& worker, const Share& share, std::span<rte_mbuf*> frames) const {
    const std::size_t sent = rte_eth_tx_burst(device_.id(), share.tx_queue, frames.data(), frames.size());
    worker.drop(frames.subspan(sent), Drop::tx_queue_full);
}

}  // namespace isthmus
