// The connection manager's protocol, for all the connections of one port.
#pragma once

#include <functional>
#include <random>

#include "lib/base/deadlines.hpp"
#include "lib/base/drop.hpp"
#include "lib/cm/admission.hpp"
#include "lib/cm/negotiation.hpp"
#include "lib/cm/window.hpp"

namespace isthmus::cm {

/// Where a message came from.
struct Source {
    Peer peer;
    Pkey pkey;
};

class Machine {
public:
    /// Accepted, and waiting for the RTU.
    static constexpr Quota half_open_quota{.each = 2 * Window::size, .shared = 512, .total = 768};
    /// Waiting for the DREP. It holds back new requests, never a DREQ.
    static constexpr Quota disconnecting_quota{.each = 2048, .shared = 16384, .total = 32768};
    /// Beyond it, a connection is forgotten at once.
    static constexpr Quota time_wait_quota{.each = 2048, .shared = 4096, .total = 8192};
    static constexpr Duration time_wait = own_patience.in_all();

    struct Send {
        AddressVector to;
        Pkey pkey;
        Mad mad;
    };
    /// To the source of the message at hand.
    struct Answer {
        Mad mad;
    };
    /// The message at hand is a new REQ. Call accept() or refuse() before anything else.
    struct Requested {};
    /// Call confirm(), abort() or abandon() before anything else.
    struct Replied {
        Id id;
        Reply reply;
    };
    struct Established {
        Id id;
    };
    /// The last about a connection, unless it was abandoned.
    struct Closed {
        Id id;
        Result<> how;
    };
    struct Dropped {
        Drop reason;
    };
    using Action = std::variant<Send, Answer, Requested, Replied, Established, Closed, Dropped>;
    using Actions = std::vector<Action>;

    struct Opened {
        Id id;
        Actions actions;
    };

    Machine(Guid guid, std::uint64_t seed) : guid_(guid), random_(seed), limiter_(random_()) {}

    // These four only ever send or drop.
    Opened connect(const AddressVector& to, Request request, Instant now);
    Opened accept(const AddressVector& to, const Message& request, Reply reply, Instant now);
    Actions refuse(const Source& source, const Message& request, Reason reason, Instant now);
    /// In any state.
    Actions abandon(Id id, Instant now);

    Actions confirm(Id id, Instant now);
    /// Like abandon(), and reports it closed.
    Actions abort(Id id, const Error& cause, Instant now);
    /// The peer's first packet, which stands in for a lost RTU.
    Actions on_data(Id id, Instant now);
    Actions receive(const Source& source, const Message& message, Instant now);
    Actions advance(Instant now);
    /// Ends the connections whose way is gone, without a word to their peers.
    Actions cut_off(const std::function<bool(const AddressVector&, Pkey)>& is_concerned, const Error& cause,
                    Instant now);

    std::optional<Instant> next_deadline() const;
    bool is_disconnecting() const { return disconnecting_.total() != 0; }
    /// Whether nothing at all is kept.
    bool is_empty() const;

private:
    enum class State : std::uint8_t { requesting, deciding, half_open, established, disconnecting, waiting };

    struct Unanswered {
        Mad mad;
        Patience patience;
        bool was_sent = false;
        bool was_delayed = false;  // by an MRA
    };

    struct Record {
        Id id = 0;
        Id remote_id = 0;
        Qpn qpn;
        Qpn remote_qpn;  // zero until the REP
        Guid remote_guid;
        std::uint64_t transaction = 0;
        AddressVector to;
        Pkey pkey;
        State state = State::requesting;
        bool is_ours = false;
        std::unique_ptr<Unanswered> unanswered;

        Peer peer() const { return Peer::at(to); }
        Source source() const { return {peer(), pkey}; }
        bool is_open() const { return state < State::disconnecting; }
    };

    /// An ID or a QPN of a peer's. A GUID is only a claim, so it is not enough to name another's connection.
    struct Name {
        Peer peer;
        std::uint16_t partition;
        Guid guid;
        std::uint32_t number;

        Name(const Source& source, Guid claimed, std::uint32_t value)
            : peer(source.peer), partition(source.pkey.partition()), guid(claimed), number(value) {}
        auto operator<=>(const Name&) const = default;
    };
    using Names = std::map<Name, Id>;

    /// What one event works with.
    struct Step {
        Instant now;
        Actions actions;
    };

    // In machine_receive.cpp.
    bool on_request(const Source& source, const Message& message, const Request& request, Step& step);
    bool on_reply(const Source& source, const Message& message, const Reply& reply, Step& step);
    bool on_receipt(const Source& source, const Message& message, const Receipt& receipt, Step& step);
    bool on_reject(const Source& source, const Message& message, const Reject& reject, Step& step);
    bool on_ready(const Source& source, const Message& message, Step& step);
    bool on_disconnect(const Source& source, const Message& message, const DisconnectRequest& request, Step& step);
    bool on_disconnected(const Source& source, const Message& message, Step& step);
    Record* addressee(const Source& source, const Message& message);
    bool end_stale(const Name& queue_pair, Step& step);

    Record* find(Id id);
    Record* find(const Names& names, const Name& name);
    Record& create(const AddressVector& to, Pkey pkey, Qpn qpn);
    void learn_remote(Record& record, Id id, Guid guid, Qpn qpn);
    Tally* tally_of(State state);
    void enter(Record& record, State state);
    void establish(Record& record, Step& step);
    void give_up(Record& record, Reason reason, Step& step);
    void retire(Record& record, Step& step);
    void forget(Record& record);
    void on_timeout(Record& record, Step& step);

    static void send(const Record& record, Message::Body body, Step& step);
    void enqueue(Record& record, Message::Body body, Step& step);
    void transmit(Record& record, Step& step);
    void answer(const Source& source, const Message& message, Step& step);
    Actions finish(Step& step);

    Guid guid_;
    std::mt19937_64 random_;
    AnswerLimiter limiter_;
    std::map<Id, Record> records_;
    Names by_remote_id_;   // finds duplicates
    Names by_remote_qpn_;  // finds stale connections, among the open ones
    Deadlines<Id> deadlines_;
    Window window_;
    Tally half_open_;
    Tally disconnecting_;
    Tally waiting_;
};

}  // namespace isthmus::cm
