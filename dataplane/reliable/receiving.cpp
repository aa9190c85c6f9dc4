// What a worker does with the packets of its connections.
#include "dataplane/reliable/connection_set.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

using Kind = rc::Header::Kind;

/// A message is the chain of its packets' buffers. Only payloads that would leave most of a buffer empty are copied, so
/// that the longest has few enough segments for a device.
void append_payload(rte_mbuf*& message, rte_mbuf*& tail, rte_mbuf*& payload) {
    constexpr std::size_t largest_copy = 1024;
    if (message == nullptr) {
        message = std::exchange(payload, nullptr);
    } else if (payload->pkt_len <= largest_copy && payload->nb_segs == 1 && is_writable(tail) &&
               rte_pktmbuf_tailroom(tail) >= payload->pkt_len) {
        std::memcpy(put(message, tail, payload->pkt_len), data_of(payload), payload->pkt_len);
        return;
    } else {
        message->nb_segs += payload->nb_segs;
        message->pkt_len += payload->pkt_len;
        tail->next = std::exchange(payload, nullptr);
        tail = rte_pktmbuf_lastseg(tail);
        return;
    }
    tail = rte_pktmbuf_lastseg(message);
}

void copy_payload(const rte_mbuf* mbuf, MutableBytes target) {
    for (; !target.empty(); mbuf = mbuf->next) {
        std::ranges::copy(head_of(mbuf), target.begin());
        target = target.subspan(mbuf->data_len);
    }
}

}  // namespace

void ConnectionSet::receive(Worker& worker, const Packet& packet, Burst<Completion>& completions) {
    SoftConnection& connection = *packet.connection;
    rte_mbuf* mbuf = packet.mbuf;
    const auto header = rc::Header::parse(head_of(mbuf), mbuf->pkt_len);
    if (!header || connection.is_over()) [[unlikely]] {
        worker.drop(mbuf, header ? Drop::not_connected : Drop::transport_truncated);
        return;
    }
    if (is_lost(*header)) [[unlikely]] {
        worker.drop(mbuf, Drop::injected_fault);
        return;
    }
    pull(mbuf, sizeof(Bth) + header->extension_size());
    truncate(mbuf, header->payload_size);
    wake(connection);

    // Only what the peer's rate control paces is answered with a notification.
    if ((header->is_request() || header->kind == Kind::read_response) &&
        (packet.is_marked || (happens(faults_.congestion) && connection.headers->has_ip_header())) &&
        now_ - connection.last_notification >= rc::RateControl::notification_interval) [[unlikely]] {
        connection.last_notification = now_;
        connection.owes_notification = true;
    }
    std::optional<Drop> refusal;
    if (header->is_request()) {
        refusal = on_request(worker, connection, *header, mbuf, completions);
    } else if (header->kind != Kind::notification) {
        refusal = on_response(worker, connection, *header, mbuf);
    } else {
        connection.notifications_received.add();
        totals_.notifications_received.add();
        connection.rate.on_notification(now_);
    }
    if (refusal) [[unlikely]] {
        worker.drop(mbuf, *refusal);
    } else {
        rte_pktmbuf_free(mbuf);  // unless a message has taken it
    }
}

bool ConnectionSet::has_receive(const SoftConnection& connection, const rc::Header& header) const {
    if (header.kind == Kind::send && !header.is_last &&
        arriving_buffers_ + connection.buffers_for_a_message > ReliableSettings::arriving_buffers) {
        return false;
    }
    return !connection.is_for_control() ||
           connection.receives_taken < connection.receives_posted.load(std::memory_order_relaxed);
}

std::optional<Drop> ConnectionSet::on_request(Worker& worker, SoftConnection& connection, const rc::Header& header,
                                              rte_mbuf*& mbuf, Burst<Completion>& completions) {
    const bool is_arrival = header.is_last && (header.kind == Kind::send || header.immediate);
    if (is_arrival && connection.is_for_control() && free_jobs_ == nullptr) [[unlikely]] {
        return Drop::no_buffer;  // as if it had been lost
    }
    const auto verdict = connection.responder.on_request(header, has_receive(connection, header));
    if (verdict.failure) [[unlikely]] {
        fail(worker, connection, *verdict.failure);
        return verdict.refusal;
    }
    if (!std::exchange(connection.has_heard, true)) [[unlikely]] {
        connection.owes_first_news = true;
    }
    if (verdict.refusal) [[unlikely]] {
        return verdict.refusal;
    }
    connection.receives_taken += rc::Responder::needs_receive(header) ? 1 : 0;
    connection.received.add(header.is_last ? 1 : 0, header.payload_size);
    if (header.kind != Kind::send) {
        copy_payload(mbuf, verdict.target);
        truncate(mbuf, 0);
    } else if (!header.is_first || !header.is_last) {
        assemble(connection, header, mbuf);
    }
    if (is_arrival && connection.is_for_control()) {
        Job& job = *take_job();
        job.mbuf = std::exchange(mbuf, nullptr);
        add_result(connection, job,
                   {header.kind == Kind::send ? rc::Operation::send : rc::Operation::write, true, header.immediate});
    } else if (is_arrival && header.kind == Kind::send) {
        completions.emplace(std::exchange(mbuf, nullptr), connection.context, connection.entry, connection.peer_qpn,
                            connection.headers->network_type(), false, connection.peer_lid);
    }
    return std::nullopt;
}

/// After the last packet, `mbuf` is the whole message.
void ConnectionSet::assemble(SoftConnection& connection, const rc::Header& header, rte_mbuf*& mbuf) {
    if (header.is_first) {
        arriving_buffers_ += connection.buffers_for_a_message;
        connection.arriving_since = now_;
    }
    append_payload(connection.arriving, connection.arriving_tail, mbuf);
    if (header.is_last) {
        rte_pktmbuf_free(std::exchange(mbuf, std::exchange(connection.arriving, nullptr)));
        arriving_buffers_ -= connection.buffers_for_a_message;
    }
}

std::optional<Drop> ConnectionSet::on_response(Worker& worker, SoftConnection& connection, const rc::Header& header,
                                               rte_mbuf*& mbuf) {
    const auto verdict = connection.requester.on_response(header, now_);
    if (verdict.read != nullptr) {
        rte_mbuf*& message = static_cast<Job*>(verdict.read)->mbuf;
        rte_mbuf* tail = message != nullptr ? rte_pktmbuf_lastseg(message) : nullptr;
        append_payload(message, tail, mbuf);
    }
    complete_requests(connection);
    if (verdict.failure) [[unlikely]] {
        fail(worker, connection, *verdict.failure);
    }
    return verdict.is_expected ? std::nullopt : std::optional{Drop::unexpected_response};
}

void ConnectionSet::complete_requests(SoftConnection& connection) {
    while (auto* const job = static_cast<Job*>(connection.requester.take_completed())) {
        connection.sent.add(1, job->size);
        connection.queued_buffers -= job->buffers;
        if (!connection.is_for_control()) {
            give_back(*job);
            continue;
        }
        if (job->operation != rc::Operation::read) {
            rte_pktmbuf_free(std::exchange(job->mbuf, nullptr));
        }
        add_result(connection, *job, {.operation = job->operation, .took = now_ - job->first_sent});
    }
}

}  // namespace isthmus
