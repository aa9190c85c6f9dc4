// The software transport's send stage.
#include "dataplane/fabric/packet_icrc.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

/// A frame that lacks only its ICRC. The place for that is kept, and not counted in the mbuf yet.
struct Unsealed {
    rte_mbuf* mbuf;
    rte_mbuf* last;
    const DatagramTemplate* headers;
};

}  // namespace

void SoftTransport::post_send(Worker& worker, std::span<SendRequest> requests) {
    const GidTable& entries = gids();
    Psn psn = sequences_[worker.index()].next;
    Burst<Unsealed> unsealed;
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
        store(put(request.mbuf, last, pad), std::uint32_t{0});
        handle.headers.write(data_of(request.mbuf), size, request.flow, std::exchange(psn, psn.next()));
        push(request.mbuf, handle.headers.size());
        unsealed.emplace(request.mbuf, last, &handle.headers);
    }
    sequences_[worker.index()].next = psn;

    // A second pass, because the CRC's wide loads would stall on the narrow stores just made.
    Burst<rte_mbuf*> frames;
    for (const auto& [mbuf, last, headers] : unsealed) {
        const Icrc icrc = sum_packet(headers->network_type(), mbuf, headers->link_header_size());
        store(put(mbuf, last, icrc_size), icrc.trailer());
        frames.push(mbuf);
    }
    transmit(worker, frames);
}

}  // namespace isthmus
