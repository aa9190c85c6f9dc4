#include "dataplane/ip/spreader.hpp"

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/flow.hpp"

namespace isthmus {

unsigned Spreading::ring_size() const {
    constexpr unsigned smallest = 4 * burst_size;
    return std::max<unsigned>(std::bit_floor(limits::handover_frames / std::max<std::size_t>(pollers.size(), 1)),
                              smallest);
}

std::size_t Spreading::memory(std::size_t worker_count) const {
    constexpr std::size_t largest_item = 32;
    constexpr std::size_t ring_overhead = 1024;
    return 2 * pollers.size() * worker_count * (ring_size() * largest_item + ring_overhead);
}

Spreader::Spreader(const Spreading& spreading, std::size_t worker_count)
    : workers_(spreading.workers), handover_(worker_count) {
    for (const std::size_t from : spreading.pollers) {
        for (const std::size_t to : workers_) {
            if (from != to) {
                handover_.connect(from, to, spreading.ring_size());
            }
        }
    }
}

void Spreader::spread(Worker& worker, std::span<Packet> packets) {
    std::array<std::uint8_t, Burst<Packet>::capacity> targets;
    std::uint64_t involved = 0;
    for (std::size_t i = 0; i < packets.size(); ++i) {
        // Mixed again, or all the flows of one worker would also choose the same of several next hops.
        const auto hash = static_cast<std::uint32_t>(mix(flow_hash(packets[i].type, head_of(packets[i].mbuf)), 1));
        targets[i] = workers_[std::uint64_t{hash} * workers_.size() >> 32];
        involved |= std::uint64_t{1} << targets[i];
    }
    const auto share_of = [&](std::size_t target, Burst<Packet>& share) {
        for (std::size_t i = 0; i < packets.size(); ++i) {
            if (targets[i] == target) {
                share.push(packets[i]);
            }
        }
    };
    for (involved &= ~(std::uint64_t{1} << worker.index()); involved != 0; involved &= involved - 1) {
        Burst<Packet> share;
        share_of(std::countr_zero(involved), share);
        for (const Packet& refused : handover_.push(worker.index(), std::countr_zero(involved), share)) {
            worker.drop(refused.mbuf, Drop::handover_full);
        }
    }
    Burst<Packet> own;
    share_of(worker.index(), own);
    ip_input(worker, own);
}

void Spreader::collect(Worker& worker) {
    worker.note_handed(handover_.drain(worker.index(), [&](std::span<Packet> packets) { ip_input(worker, packets); }));
}

}  // namespace isthmus
