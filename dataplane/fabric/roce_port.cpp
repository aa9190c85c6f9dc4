#include "dataplane/fabric/roce_port.hpp"

#include "dataplane/ethernet/frame.hpp"
#include "dataplane/ethernet/queues.hpp"
#include "dataplane/fabric/familiar_datagrams.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/roce/framing.hpp"

namespace isthmus {

namespace {

/// Sorts frames into RoCE packets, whose framing it reads, and others.
void read_framing(Worker& worker, std::span<rte_mbuf*> frames, Burst<Arrival>& arrivals, Burst<rte_mbuf*>& others) {
    for (rte_mbuf* mbuf : frames) {
        const auto frame = parse_frame(mbuf);
        if (!frame || !is_roce(frame.type, head_of(mbuf).subspan(frame.header_size))) [[unlikely]] {
            others.push(mbuf);
            continue;
        }
        pull(mbuf, frame.header_size);
        Arrival& arrival = arrivals.add();
        arrival.mbuf = mbuf;
        const auto fault = read_network_header(frame, head_of(mbuf), arrival);
        if (fault || arrival.packet_size > mbuf->pkt_len) [[unlikely]] {
            arrivals.pop();
            worker.drop(mbuf, fault.value_or(Drop::transport_truncated));
            continue;
        }
        truncate(mbuf, arrival.packet_size);
    }
}

}  // namespace

RocePort::RocePort(EthernetPort& underlay, Reclaimer& reclaimer, Channel& channel, const ReliableSettings& reliable)
    : SoftTransport(underlay.device(), reclaimer, channel, reliable),
      underlay_(underlay),
      familiar_(underlay.device().settings().worker_count, FamiliarDatagrams{underlay.trusted_flags()}) {}

RocePort::~RocePort() = default;

void RocePort::poll_frames(Worker& worker, Burst<Completion>& completions) {
    std::array<rte_mbuf*, burst_size> space;
    std::span frames = underlay_.queues().receive(worker, space);
    if (frames.empty()) {
        return;
    }
    prefetch_data(frames);
    const TransportState& current = state();
    FamiliarDatagrams& familiar = familiar_[worker.index()];
    familiar.keep_to(current);
    std::optional<Precedent> precedent;
    Burst<rte_mbuf*> others;
    // The two ways take turns, so that packets stay in order.
    while (!(frames = frames.subspan(familiar.take(worker, frames, completions))).empty()) {
        const std::size_t strangers = 1 + familiar.count_strangers(frames.subspan(1));
        Burst<Arrival> arrivals;
        read_framing(worker, frames.first(strangers), arrivals, others);
        frames = frames.subspan(strangers);
        if (const auto found = receive(worker, current, arrivals, frames.size(), completions)) {
            precedent = found;
        }
    }
    if (precedent) {
        familiar.learn(*precedent);  // one in a burst, which bounds the cost when there are too many to know
    }
    if (!others.empty()) {
        underlay_.input(worker, others);
    }
}

void RocePort::transmit(Worker& worker, std::span<rte_mbuf*> frames) {
    underlay_.queues().transmit(worker, frames);
}

}  // namespace isthmus
