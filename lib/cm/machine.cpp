#include "lib/cm/machine.hpp"

namespace isthmus::cm {

Machine::Opened Machine::connect(const AddressVector& to, Request request, Instant now) {
    Step step{now};
    Record& record = create(to, request.pkey, request.qpn);
    record.is_ours = true;
    record.transaction = random_();
    enqueue(record, std::move(request), step);
    return {record.id, finish(step)};
}

Machine::Opened Machine::accept(const AddressVector& to, const Message& request, Reply reply, Instant now) {
    Step step{now};
    const auto& asked = std::get<Request>(request.body);
    Record& record = create(to, asked.pkey, reply.qpn);
    record.transaction = request.transaction;
    learn_remote(record, request.sender, asked.guid, asked.qpn);
    enter(record, State::half_open);
    // It passes the window, as it goes no faster than the peer asks.
    record.unanswered = std::make_unique<Unanswered>(Unanswered{
        build({record.transaction, record.id, record.remote_id, std::move(reply)}), patience_for_reply(asked)});
    transmit(record, step);
    return {record.id, finish(step)};
}

Machine::Actions Machine::refuse(const Source& source, const Message& request, Reason reason, Instant now) {
    Step step{now};
    answer(source, request.answer(Reject{Subject::request, reason}), step);
    return finish(step);
}

Machine::Actions Machine::abandon(Id id, Instant now) {
    Step step{now};
    if (Record* const record = find(id); record != nullptr && record->is_open()) {
        give_up(*record, Reason::consumer, step);
    }
    return finish(step);
}

Machine::Actions Machine::confirm(Id id, Instant now) {
    Step step{now};
    if (Record* const record = find(id); record != nullptr && record->state == State::deciding) {
        send(*record, Ready{}, step);
        establish(*record, step);
    }
    return finish(step);
}

Machine::Actions Machine::abort(Id id, const Error& cause, Instant now) {
    Step step{now};
    if (Record* const record = find(id); record != nullptr && record->is_open()) {
        give_up(*record, Reason::consumer, step);
        step.actions.emplace_back(Closed{id, tl::unexpected(cause)});
    }
    return finish(step);
}

Machine::Actions Machine::on_data(Id id, Instant now) {
    Step step{now};
    if (Record* const record = find(id); record != nullptr && record->state == State::half_open) {
        establish(*record, step);
    }
    return finish(step);
}

Machine::Actions Machine::advance(Instant now) {
    Step step{now};
    while (const auto id = deadlines_.take_due(now)) {
        on_timeout(records_.at(*id), step);
    }
    return finish(step);
}

Machine::Actions Machine::cut_off(const std::function<bool(const AddressVector&, Pkey)>& is_concerned,
                                  const Error& cause, Instant now) {
    Step step{now};
    for (auto next = records_.begin(); next != records_.end();) {
        if (Record& record = next++->second; is_concerned(record.to, record.pkey)) {
            if (record.is_open()) {
                step.actions.emplace_back(Closed{record.id, tl::unexpected(cause)});
            }
            forget(record);
        }
    }
    return finish(step);
}

std::optional<Instant> Machine::next_deadline() const {
    const auto deadline = deadlines_.earliest();
    const auto turn = window_.next_turn();
    return deadline && turn ? std::min(deadline, turn) : deadline;  // whatever waits for its turn has a deadline
}

bool Machine::is_empty() const {
    return records_.empty() && by_remote_id_.empty() && by_remote_qpn_.empty() && !deadlines_.earliest() &&
           window_.is_empty() && half_open_.total() + disconnecting_.total() + waiting_.total() == 0;
}

Machine::Record* Machine::find(Id id) {
    const auto found = records_.find(id);
    return found == records_.end() ? nullptr : &found->second;
}

Machine::Record* Machine::find(const Names& names, const Name& name) {
    const auto found = names.find(name);
    return found == names.end() ? nullptr : &records_.at(found->second);
}

// Random IDs are not mistaken for those of an earlier run.
Machine::Record& Machine::create(const AddressVector& to, Pkey pkey, Qpn qpn) {
    Id id = 0;
    while (id == 0 || records_.contains(id)) {
        id = static_cast<Id>(random_());
    }
    return records_[id] = {.id = id, .qpn = qpn, .to = to, .pkey = pkey};
}

void Machine::learn_remote(Record& record, Id id, Guid guid, Qpn qpn) {
    record.remote_id = id;
    record.remote_guid = guid;
    record.remote_qpn = qpn;
    by_remote_id_.insert_or_assign({record.source(), guid, id}, record.id);
    by_remote_qpn_.insert_or_assign({record.source(), guid, qpn.value}, record.id);
}

Tally* Machine::tally_of(State state) {
    switch (state) {
    case State::half_open:
        return &half_open_;
    case State::disconnecting:
        return &disconnecting_;
    case State::waiting:
        return &waiting_;
    default:
        return nullptr;
    }
}

// Gives back all that the old state held.
void Machine::enter(Record& record, State state) {
    if (record.state == State::requesting || record.state == State::disconnecting) {
        window_.remove(record.peer(), record.id);
    }
    if (Tally* const tally = tally_of(record.state)) {
        tally->remove(record.peer());
    }
    record.unanswered.reset();
    deadlines_.cancel(record.id);

    const bool was_open = record.is_open();
    record.state = state;
    if (was_open && !record.is_open()) {
        by_remote_qpn_.erase({record.source(), record.remote_guid, record.remote_qpn.value});
    }
    if (Tally* const tally = tally_of(state)) {
        tally->add(record.peer());
    }
}

void Machine::establish(Record& record, Step& step) {
    enter(record, State::established);
    step.actions.emplace_back(Established{record.id});
}

void Machine::give_up(Record& record, Reason reason, Step& step) {
    if (record.state == State::established) {
        enter(record, State::disconnecting);
        record.transaction = random_();
        enqueue(record, DisconnectRequest{record.remote_qpn}, step);
        return;
    }
    if (record.state != State::requesting) {
        send(record, Reject{record.is_ours ? Subject::reply : Subject::other, reason, guid_}, step);
    } else if (record.unanswered->was_sent) {
        send(record, Reject{Subject::other, Reason::timeout, guid_}, step);
    }
    retire(record, step);
}

// In time-wait, a late copy of the REQ does not open the connection again, and a repeated DREQ gets its answer.
void Machine::retire(Record& record, Step& step) {
    if (record.state == State::requesting || !time_wait_quota.has_room(waiting_, record.peer())) {
        forget(record);
        return;
    }
    enter(record, State::waiting);
    deadlines_.set(record.id, step.now + time_wait);
}

void Machine::forget(Record& record) {
    enter(record, State::waiting);
    waiting_.remove(record.peer());
    // A peer may have used its ID again.
    if (const Name name{record.source(), record.remote_guid, record.remote_id}; find(by_remote_id_, name) == &record) {
        by_remote_id_.erase(name);
    }
    const Id id = record.id;  // the key must outlive its record
    records_.erase(id);
}

void Machine::on_timeout(Record& record, Step& step) {
    if (record.state == State::waiting) {
        forget(record);
        return;
    }
    Unanswered& unanswered = *record.unanswered;
    if (!unanswered.was_sent) {
        // It keeps its place for as long as the peer answers those before it.
        if (const Instant until = window_.last_answer(record.peer()) + own_patience.in_all(); until > step.now) {
            deadlines_.set(record.id, until);
            return;
        }
    } else if (unanswered.patience.retries != 0) {
        --unanswered.patience.retries;
        transmit(record, step);
        return;
    }
    if (record.state == State::disconnecting) {
        retire(record, step);
        return;
    }
    const Error cause{record.is_ours ? "the peer does not answer the connection request"
                                     : "the peer does not confirm the connection that it asked for",
                      true};
    step.actions.emplace_back(Closed{record.id, tl::unexpected(cause)});
    give_up(record, Reason::timeout, step);
}

void Machine::send(const Record& record, Message::Body body, Step& step) {
    step.actions.emplace_back(
        Send{record.to, record.pkey, build({record.transaction, record.id, record.remote_id, std::move(body)})});
}

void Machine::enqueue(Record& record, Message::Body body, Step& step) {
    record.unanswered = std::make_unique<Unanswered>(
        Unanswered{build({record.transaction, record.id, record.remote_id, std::move(body)}), own_patience});
    window_.add(record.peer(), record.id);
    deadlines_.set(record.id, step.now + own_patience.in_all());
}

void Machine::transmit(Record& record, Step& step) {
    record.unanswered->was_sent = true;
    step.actions.emplace_back(Send{record.to, record.pkey, record.unanswered->mad});
    deadlines_.set(record.id, step.now + record.unanswered->patience.interval);
}

void Machine::answer(const Source& source, const Message& message, Step& step) {
    if (limiter_.admit(source.peer, step.now)) {
        step.actions.emplace_back(Answer{build(message)});
    } else {
        step.actions.emplace_back(Dropped{Drop::cm_overloaded});
    }
}

Machine::Actions Machine::finish(Step& step) {
    while (const auto id = window_.take(step.now)) {
        transmit(records_.at(*id), step);
    }
    return std::move(step.actions);
}

}  // namespace isthmus::cm
