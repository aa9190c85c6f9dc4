// How a worker queues its connections' messages, and makes their packets. A packet has headers and a trailer of its
// own, and shares its payload with the message, which stays until it is acknowledged.
#include "dataplane/fabric/packet_icrc.hpp"
#include "dataplane/reliable/connection_set.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

// What fits a spare buffer between the longest extension headers and the trailers.
constexpr std::size_t largest_copy = 96;
constexpr std::size_t packets_in_a_turn = 32;

/// Half the buffers are kept for connections that hold few, so that it takes many dead peers to starve a live one.
unsigned share_of_buffers(unsigned queued_in_all) {
    constexpr unsigned half = ReliableSettings::queued_buffers / 2;
    return queued_in_all < half ? half : 16;
}

bool add_slice(rte_mbuf* packet, rte_mbuf* message, std::size_t offset, std::size_t size, rte_mempool* spare) {
    for (; size != 0; message = message->next) {
        if (offset >= message->data_len) {
            offset -= message->data_len;
            continue;
        }
        rte_mbuf* const slice = add_last_segment(packet, spare);
        if (slice == nullptr) {
            return false;
        }
        rte_pktmbuf_attach(slice, message);
        slice->data_off += offset;
        slice->data_len = std::min<std::size_t>(message->data_len - offset, size);
        offset = 0;
        packet->pkt_len += slice->data_len;
        size -= slice->data_len;
    }
    return true;
}

}  // namespace

void ConnectionSet::post(Worker& worker, const SendRequest& request) {
    SoftConnection& connection = connection_of(request);
    rte_mbuf* mbuf = request.mbuf;
    if (connection.is_over()) [[unlikely]] {
        worker.drop(mbuf, Drop::connection_lost);
        return;
    }
    Work work;
    const unsigned buffers = mbuf->nb_segs;
    if (connection.is_for_control()) [[unlikely]] {
        work = load<Work>(data_of(mbuf));
        pull(mbuf, sizeof work);
    } else if (connection.queued_buffers >= share_of_buffers(queued_buffers_) ||
               queued_buffers_ + buffers > ReliableSettings::queued_buffers) [[unlikely]] {
        worker.drop(mbuf, Drop::connection_queue_full);
        return;
    }
    Job* const job = take_job();
    if (job == nullptr) [[unlikely]] {
        worker.drop(mbuf, Drop::connection_queue_full);
        return;
    }
    const bool is_read = work.operation == rc::Operation::read;
    static_cast<rc::Request&>(*job) = {work.operation, work.immediate, is_read ? work.read_size : mbuf->pkt_len,
                                       work.key, work.address};
    if (is_read) {
        rte_pktmbuf_free(std::exchange(mbuf, nullptr));  // the responses take its place
    }
    job->mbuf = mbuf;
    job->buffers = buffers;
    queued_buffers_ += buffers;
    connection.queued_buffers += buffers;
    connection.requester.post(*job);
    wake(connection);
}

bool ConnectionSet::serve(Worker& worker, SoftConnection& connection, Burst<rte_mbuf*>& frames) {
    const auto emit_own = [&](const rc::Header& header, Bytes payload) {
        return emit(worker, connection, header, payload, nullptr, 0, frames);
    };
    // A connection that the peer has broken still owes it the NAK, even if the control thread has closed it by now.
    const bool owes_nak =
        connection.failure == rc::Failure::invalid_request || connection.failure == rc::Failure::access_violation;
    if (connection.is_over() && !owes_nak) {
        return true;
    }
    if (connection.owes_notification) {
        if (!emit_own({.kind = rc::Header::Kind::notification}, {})) {
            return false;
        }
        connection.owes_notification = false;
        connection.notifications_sent.add();
        totals_.notifications_sent.add();
    }
    for (std::size_t count = 0; connection.responder.has_reply(); ++count) {
        const auto [header, payload] = *connection.responder.next_reply();
        if (count == packets_in_a_turn || (!payload.empty() && !connection.rate.may_send(now_)) ||
            !emit_own(header, payload)) {
            return false;
        }
        connection.responder.note_replied();
        connection.rate.note_sent(payload.size(), now_);
    }
    return owes_nak || send_requests(worker, connection, frames);
}

bool ConnectionSet::send_requests(Worker& worker, SoftConnection& connection, Burst<rte_mbuf*>& frames) {
    const SoftConnection* const predecessor = connection.predecessor.load(std::memory_order_acquire);
    if (predecessor != nullptr && !predecessor->requester.is_idle()) [[unlikely]] {
        return connection.requester.is_idle();
    }
    for (std::size_t count = 0;; ++count) {
        auto packet = connection.requester.next_packet(now_);
        if (!packet) {
            return true;
        }
        // A paced packet may be the last for longer than the timeout.
        packet->header.wants_ack |= connection.rate.is_limited();
        Job& job = static_cast<Job&>(packet->request);
        if (count == packets_in_a_turn || !connection.rate.may_send(now_) ||
            !emit(worker, connection, packet->header, {}, job.mbuf, packet->offset, frames)) {
            return false;
        }
        if (packet->is_repeated) {
            connection.retransmissions.add();
            totals_.retransmissions.add();
        } else if (packet->offset == 0) {
            job.first_sent = now_;
        }
        connection.requester.note_sent(now_);
        connection.rate.note_sent(connection.headers->size() + packet->header.payload_size, now_);
    }
}

bool ConnectionSet::emit(Worker& worker, const SoftConnection& connection, const rc::Header& header, Bytes bytes,
                         rte_mbuf* message, std::uint32_t offset, Burst<rte_mbuf*>& frames, bool is_duplicate) {
    if (frames.full()) {
        return false;
    }
    if (is_lost(header)) [[unlikely]] {
        worker.count_drop(Drop::injected_fault);
        return true;
    }
    const std::size_t size = header.payload_size;
    const std::size_t pad = HeaderTemplate::pad_for(size);
    OwnedMbuf packet{rte_pktmbuf_alloc(bytes.size() > largest_copy ? pool_ : worker.spare())};
    if (!packet) [[unlikely]] {
        return false;
    }
    rte_mbuf* const head = packet.get();
    std::uint8_t* const extensions = put(head, head, header.extension_size());
    if (!bytes.empty()) {
        std::ranges::copy(bytes, put(head, head, size));
    } else if (size > largest_copy) {
        if (!add_slice(head, message, offset, size, worker.spare())) [[unlikely]] {
            return false;
        }
    } else if (size != 0) {
        std::uint8_t* const place = put(head, head, size);
        std::memmove(place, rte_pktmbuf_read(message, offset, size, place), size);
    }
    rte_mbuf* const last = reserve_tailroom(head, pad + icrc_size, worker.spare());
    if (last == nullptr) [[unlikely]] {
        return false;
    }
    store(put(head, last, pad), std::uint32_t{0});
    const HeaderTemplate& headers = *connection.headers;
    header.write(headers.write_through_bth(extensions, header.extension_size() + size, connection.qpn.value));
    push(head, headers.size_through_bth());
    seal(head, last, headers);
    frames.push(packet.release());

    if (happens(faults_.reorder) && frames.size() >= 2) [[unlikely]] {
        std::swap(frames[frames.size() - 2], frames[frames.size() - 1]);
    }
    if (!is_duplicate && happens(faults_.duplicate)) [[unlikely]] {
        emit(worker, connection, header, bytes, message, offset, frames, true);
    }
    return true;
}

}  // namespace isthmus
