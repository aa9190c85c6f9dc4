// The software transport's send stage.
#include "dataplane/fabric/outgoing_frames.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {

void SoftTransport::post_send(Worker& worker, std::span<SendRequest> requests) {
    const GidTable& entries = gids();
    Psn psn = sequences_[worker.index()].next;
    OutgoingFrames frames;
    std::size_t for_connections = 0;
    for (SendRequest& request : requests) {
        if (request.handle->is_reliable) [[unlikely]] {
            requests[for_connections++] = request;
            continue;
        }
        const auto& handle = static_cast<const SoftAddressHandle&>(*request.handle);
        if (entries.find(handle.entry) == nullptr) [[unlikely]] {
            worker.drop(request.mbuf, Drop::stale_gid_entry);
            continue;
        }
        const std::size_t size = request.mbuf->pkt_len;
        const std::size_t pad = HeaderTemplate::pad_for(size);
        rte_mbuf* const last = reserve_headroom(request.mbuf, HeaderTemplate::headroom, worker.spare())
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
        frames.add(mbuf, last, handle.headers);
    }
    sequences_[worker.index()].next = psn;
    transmit(worker, frames.seal());
    if (for_connections != 0) [[unlikely]] {
        reliable_->post(worker, requests.first(for_connections));
        reliable_->send(worker);
    }
}

}  // namespace isthmus
