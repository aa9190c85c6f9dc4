// What the machine does with each message. A handler that returns false had no use for it.
#include "lib/base/format.hpp"
#include "lib/base/overloaded.hpp"
#include "lib/cm/machine.hpp"

namespace isthmus::cm {

Machine::Actions Machine::receive(const Source& source, const Message& message, Instant now) {
    Step step{now};
    const Overloaded handle{
        [&](const Request& request) { return on_request(source, message, request, step); },
        [&](const Reply& reply) { return on_reply(source, message, reply, step); },
        [&](const Receipt& receipt) { return on_receipt(source, message, receipt, step); },
        [&](const Reject& reject) { return on_reject(source, message, reject, step); },
        [&](const Ready&) { return on_ready(source, message, step); },
        [&](const DisconnectRequest& request) { return on_disconnect(source, message, request, step); },
        [&](const DisconnectReply&) { return on_disconnected(source, message, step); },
        [&](const ServiceQuery& query) {
            answer(source, {message.transaction, message.sender, 0, ServiceAnswer{query.service}}, step);
            return true;
        },
        [&](const AlternatePath&) {
            answer(source, message.answer(AlternatePathAnswer{}), step);
            return true;
        },
        [](const ServiceAnswer&) { return false; },
        [](const AlternatePathAnswer&) { return false; },
    };
    if (!std::visit(handle, message.body)) {
        step.actions.emplace_back(Dropped{Drop::mad_unsolicited});
    }
    return finish(step);
}

bool Machine::on_request(const Source& source, const Message& message, const Request& request, Step& step) {
    const auto reject = [&](Reason reason) { answer(source, message.answer(Reject{Subject::request, reason}), step); };
    if (const Record* const known = find(by_remote_id_, {source, request.guid, message.sender})) {
        if (known->is_open()) {
            return false;  // the REP has a timer of its own
        }
        reject(Reason::stale);
    } else if (end_stale({source, request.guid, request.qpn.value}, step)) {
        reject(Reason::stale);
    } else if (!disconnecting_quota.has_room(disconnecting_, source.peer)) {
        reject(Reason::no_resources);
    } else if (!half_open_quota.has_room(half_open_, source.peer)) {
        // A REJ would be final, whereas an honest burst has passed by the next try.
        step.actions.emplace_back(Dropped{Drop::cm_overloaded});
    } else {
        step.actions.emplace_back(Requested{});
    }
    return true;
}

bool Machine::on_reply(const Source& source, const Message& message, const Reply& reply, Step& step) {
    Record* const record = addressee(source, message);
    if (record == nullptr || record->state == State::waiting) {
        answer(source, message.answer(Reject{Subject::reply, Reason::unknown_id}), step);
        return false;
    }
    if (record->state == State::established && record->is_ours) {
        send(*record, Ready{}, step);
        return true;
    }
    if (record->state != State::requesting) {
        return false;
    }
    window_.note_answer(source.peer, step.now);
    if (end_stale({source, reply.guid, reply.qpn.value}, step)) {
        record->remote_id = message.sender;
        send(*record, Reject{Subject::reply, Reason::stale}, step);
        step.actions.emplace_back(Closed{record->id, fail("the peer offers a queue pair that was still connected")});
        forget(*record);
        return true;
    }
    learn_remote(*record, message.sender, reply.guid, reply.qpn);
    enter(*record, State::deciding);
    step.actions.emplace_back(Replied{record->id, reply});
    return true;
}

// Only the first counts, or a peer could keep us waiting for ever.
bool Machine::on_receipt(const Source& source, const Message& message, const Receipt& receipt, Step& step) {
    Record* const record = addressee(source, message);
    if (record == nullptr || record->state != (record->is_ours ? State::requesting : State::half_open) ||
        receipt.subject != (record->is_ours ? Subject::request : Subject::reply) ||
        std::exchange(record->unanswered->was_delayed, true)) {
        return false;
    }
    window_.note_answer(source.peer, step.now);
    window_.remove(source.peer, record->id);
    deadlines_.set(record->id, step.now + delay_granted(receipt) + record->unanswered->patience.interval);
    return true;
}

bool Machine::on_reject(const Source& source, const Message& message, const Reject& reject, Step& step) {
    Record* record = addressee(source, message);
    if (record == nullptr && reject.reason == Reason::timeout) {
        record = find(by_remote_id_, {source, reject.guid, message.sender});
    }
    if (record == nullptr || record->state == State::waiting) {
        return false;
    }
    window_.note_answer(source.peer, step.now);
    if (record->is_open()) {
        step.actions.emplace_back(
            Closed{record->id, fail("the peer rejects the connection: {}", to_string(reject.reason))});
    }
    retire(*record, step);
    return true;
}

bool Machine::on_ready(const Source& source, const Message& message, Step& step) {
    Record* const record = addressee(source, message);
    if (record == nullptr) {
        return false;
    }
    if (record->state == State::half_open) {
        establish(*record, step);
    }
    return record->state == State::established;  // data often overtakes it
}

bool Machine::on_disconnect(const Source& source, const Message& message, const DisconnectRequest& request,
                            Step& step) {
    Record* const record = addressee(source, message);
    if (record == nullptr || record->state == State::requesting) {
        answer(source, message.answer(DisconnectReply{}), step);
        return true;
    }
    if (request.recipient_qpn != record->qpn) {
        return false;
    }
    step.actions.emplace_back(Send{record->to, record->pkey, build(message.answer(DisconnectReply{}))});
    if (record->is_open()) {
        step.actions.emplace_back(Closed{record->id, {}});
    }
    if (record->state != State::waiting) {
        retire(*record, step);
    }
    return true;
}

bool Machine::on_disconnected(const Source& source, const Message& message, Step& step) {
    Record* const record = addressee(source, message);
    if (record == nullptr || record->is_open()) {
        return false;
    }
    window_.note_answer(source.peer, step.now);
    if (record->state == State::disconnecting) {  // unless the two DREQs crossed
        retire(*record, step);
    }
    return true;
}

Machine::Record* Machine::addressee(const Source& source, const Message& message) {
    Record* const record = find(message.recipient);
    if (record == nullptr || record->peer() != source.peer || record->pkey.partition() != source.pkey.partition()) {
        return nullptr;
    }
    const bool fits =
        record->state == State::requesting ? record->unanswered->was_sent : record->remote_id == message.sender;
    return fits ? record : nullptr;
}

// A peer that offers a queue pair again has forgotten the connection that it was part of.
bool Machine::end_stale(const Name& queue_pair, Step& step) {
    Record* const stale = find(by_remote_qpn_, queue_pair);
    if (stale == nullptr) {
        return false;
    }
    step.actions.emplace_back(
        Closed{stale->id, fail("the connection is stale: the peer offers its queue pair for another")});
    give_up(*stale, Reason::stale, step);
    return true;
}

}  // namespace isthmus::cm
