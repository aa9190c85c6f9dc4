// The software transport's send stage.
#include "dataplane/fabric/packet_icrc.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {

void SoftTransport::post_send(Worker& worker, std::span<SendRequest> requests) {
    const GidTable& entries = gids();
    Psn psn = sequences_[worker.index()].next;
    Burst<rte_mbuf*> frames;
    Burst<rte_mbuf*> last_segments;
    BurstIcrcs icrcs;
    for (SendRequest& request : requests) {
        const auto& handle = static_cast<const SoftAddressHandle&>(*request.handle);
        if (entries.find(handle.entry) == nullptr) [[unlikely]] {
            worker.drop(request.mbuf, Drop::stale_gid_entry);
            continue;
        }
        const std::size_t size = request.mbuf->pkt_len;
        const std::size_t pad = DatagramTemplate::pad_for(size);
        rte_mbuf* const last = reserve_headroom(request.mbuf, DatagramTemplate::headroom, worker.spare())
                                   ? reserve_tailroom(request.mbuf, pad + icrc_size, worker.spare())
                                   : nullptr;
        if (last == nullptr) [[unlikely]] {
            worker.drop(request.mbuf, Drop::no_buffer);
            continue;
        }
        rte_mbuf* const mbuf = request.mbuf;
        store(put(mbuf, last, pad), std::uint32_t{0});
        handle.headers.write(data_of(mbuf), size, request.flow, std::exchange(psn, psn.next()));
        push(mbuf, handle.headers.size());
        icrcs.add(handle.headers.network_type(), mbuf, handle.headers.link_header_size());
        frames.push(mbuf);
        last_segments.push(last);
    }
    sequences_[worker.index()].next = psn;

    icrcs.sum();
    for (std::size_t i = 0; i < frames.size(); ++i) {
        const Icrc icrc = icrcs.of(i, frames[i]);
        store(put(frames[i], last_segments[i], icrc_size), icrc.trailer());
    }
    transmit(worker, frames);
}

}  // namespace isthmus
