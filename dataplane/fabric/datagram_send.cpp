// The software transport's send stage.
#include "dataplane/fabric/packet_icrc.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/ib/icrc_job.hpp"

namespace isthmus {
namespace {

constexpr std::size_t longest_trailer = 3 + icrc_size;

bool can_frame_in_place(const rte_mbuf* mbuf, const HeaderTemplate& headers) {
    return is_single_with_room(mbuf, HeaderTemplate::headroom, longest_trailer) &&
           headers.network_type() != NetworkType::infiniband;
}

/// The ICRC's value is left to `job`.
void frame_in_place(rte_mbuf* mbuf, const HeaderTemplate& headers, std::uint32_t flow, Psn psn, CrcJob& job) {
    std::uint8_t* const payload = data_of(mbuf);
    const std::size_t size = mbuf->data_len;
    const std::size_t before_icrc = headers.size() + size + HeaderTemplate::pad_for(size);
    prepare_icrc(job, headers.network_type(),
                 Bytes{payload - headers.size(), before_icrc}.subspan(headers.link_header_size()));
    mbuf->pkt_len = before_icrc + icrc_size;
    mbuf->data_len = before_icrc + icrc_size;
    mbuf->data_off -= headers.size();
    store(payload + size, std::uint32_t{0});
    headers.write(payload, size, flow, psn);
}

/// Frames any payload, with buffers of its own for the headers and the trailer if need be. Null if it was dropped.
rte_mbuf* frame_whole(Worker& worker, rte_mbuf* mbuf, const HeaderTemplate& headers, std::uint32_t flow, Psn psn) {
    const std::size_t size = mbuf->pkt_len;
    const std::size_t pad = HeaderTemplate::pad_for(size);
    rte_mbuf* const last = reserve_headroom(mbuf, HeaderTemplate::headroom, worker.spare())
                               ? reserve_tailroom(mbuf, pad + icrc_size, worker.spare())
                               : nullptr;
    if (last == nullptr) {
        worker.drop(mbuf, Drop::no_buffer);
        return nullptr;
    }
    store(put(mbuf, last, pad), std::uint32_t{0});
    headers.write(data_of(mbuf), size, flow, psn);
    push(mbuf, headers.size());
    seal(mbuf, last, headers);
    return mbuf;
}

/// Summed together, one packet's multiplications overlap the next one's.
void store_icrcs(std::span<CrcJob> jobs) {
    crc32(jobs);
    for (const CrcJob& job : jobs) {
        store(const_cast<std::uint8_t*>(job.data) + job.size, icrc_after(job).trailer());
    }
}

}  // namespace

// It calls nothing until its loop has ended, which leaves that all the registers.
[[gnu::flatten, gnu::noinline]] std::size_t SoftTransport::frame_alike(std::span<const SendRequest> requests,
                                                                       GidIndex entry, Psn& next_psn) {
    Psn psn = next_psn;
    Burst<CrcJob> space;
    auto jobs = space.appender();
    for (const SendRequest& request : requests) {
        if (request.handle->is_reliable) [[unlikely]] {
            break;
        }
        const auto& handle = static_cast<const SoftAddressHandle&>(*request.handle);
        if (handle.entry != entry || !can_frame_in_place(request.mbuf, handle.headers)) [[unlikely]] {
            break;
        }
        frame_in_place(request.mbuf, handle.headers, request.flow, psn, jobs.add());
        psn = psn.next();
    }
    next_psn = psn;
    store_icrcs(jobs.finish());
    return space.size();
}

void SoftTransport::post_send(Worker& worker, std::span<SendRequest> requests) {
    Psn& psn = sequences_[worker.index()].next;
    Burst<rte_mbuf*> space;
    auto frames = space.appender();
    std::size_t for_connections = 0;
    for (std::size_t next = 0; next < requests.size();) {
        const SendRequest& request = requests[next++];
        if (request.handle->is_reliable) {
            requests[for_connections++] = request;
            continue;
        }
        const auto& handle = static_cast<const SoftAddressHandle&>(*request.handle);
        if (gids().find(handle.entry) == nullptr) [[unlikely]] {
            worker.drop(request.mbuf, Drop::stale_gid_entry);
        } else if (const std::size_t count =
                       frame_alike({&request, requests.data() + requests.size()}, handle.entry, psn)) {
            for (const SendRequest& framed : std::span{&request, count}) {
                frames.add() = framed.mbuf;
            }
            next += count - 1;
        } else if (rte_mbuf* const frame = frame_whole(worker, request.mbuf, handle.headers, request.flow, psn)) {
            frames.add() = frame;
            psn = psn.next();
        }
    }
    transmit(worker, frames.finish());
    if (for_connections != 0) [[unlikely]] {
        reliable_->post(worker, requests.first(for_connections));
        reliable_->send(worker);
    }
}

}  // namespace isthmus
