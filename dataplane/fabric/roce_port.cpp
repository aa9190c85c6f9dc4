#include "dataplane/fabric/roce_port.hpp"

#include "dataplane/ethernet/frame.hpp"
#include "dataplane/ethernet/queues.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/roce/framing.hpp"

namespace isthmus {

void RocePort::poll_frames(Worker& worker, Burst<Completion>& completions) {
    std::array<rte_mbuf*, burst_size> space;
    const std::span frames = underlay_.queues().receive(worker, space);
    if (frames.empty()) {
        return;
    }
    for (const rte_mbuf* mbuf : frames) {
        rte_prefetch0(data_of(mbuf));
    }
    Burst<Arrival> arrivals;
    Burst<rte_mbuf*> others;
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
    receive(worker, arrivals, completions);
    if (!others.empty()) [[unlikely]] {
        underlay_.input(worker, others);
    }
}

void RocePort::transmit(Worker& worker, std::span<rte_mbuf*> frames) {
    underlay_.queues().transmit(worker, frames);
}

}  // namespace isthmus
