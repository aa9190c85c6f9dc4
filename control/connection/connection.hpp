// Reliable connections, as their users in the control thread see them.
#pragma once

#include <functional>

#include "dataplane/fabric/reliable_pair.hpp"
#include "lib/sa/records.hpp"

namespace isthmus {

/// Destroying it gives the connection up in any state, even from within a call to its observer: the queue pair goes at
/// once, and the peer is told for as long as the protocol asks. The observer hears nothing more.
class Connection {
public:
    /// Called from the event loop, and never from within a call of the owner's.
    class Observer {
    public:
        /// For a connection that we asked for: the peer's private data. False rejects it, and on_closed() follows.
        virtual bool on_reply(Bytes /*private_data*/) { return true; }
        /// Only now may it be sent on.
        virtual void on_established() = 0;
        /// Comes last. Without an error the peer has disconnected in good order.
        virtual void on_closed(const Result<>& how) = 0;
        /// After on_established(). `payload` is that of a message that has arrived, or of a Read.
        virtual void on_work_done(const WorkResult& /*result*/, Bytes /*payload*/) {}

    protected:
        ~Observer() = default;
    };

    /// What one end brings to a connection.
    struct Terms {
        ReliablePair::Settings pair;
        std::vector<std::uint8_t> private_data;
        std::uint8_t reads = 0;  // that may be open each way; the peer may lower it
    };

    struct Status {
        bool is_ours = false;  // we asked for it
        bool is_established = false;
        Qpn remote;  // zero until it is known
        PathRecord path;
    };

    virtual ~Connection() = default;

    virtual ReliablePair& pair() = 0;
    virtual const ReliablePair& pair() const = 0;
    virtual Status status() const = 0;
};

/// A peer's request, for the length of one call. If it is neither accepted nor rejected, the consumer has rejected it.
class ConnectionRequest {
public:
    /// Some of the reasons that a REJ can give.
    enum class Refusal : std::uint16_t { no_queue_pair = 1, no_resources = 3, bad_gid = 12, consumer = 28 };

    /// The way back, through the GID entry that the request came by.
    virtual const PathRecord& path() const = 0;
    virtual Pkey pkey() const = 0;
    virtual Bytes private_data() const = 0;

    /// If this fails, the request has been rejected.
    virtual Result<std::unique_ptr<Connection>> accept(const Connection::Terms& terms,
                                                       Connection::Observer& observer) = 0;
    virtual void reject(Refusal reason) = 0;

protected:
    ~ConnectionRequest() = default;
};

/// One port's. It outlives its connections and listeners.
class Connector {
public:
    /// Destroying it ends the listening.
    class Listener {
    public:
        virtual ~Listener() = default;
    };

    virtual ~Connector() = default;

    /// Why the port can have no connections, with the remedy. It may change with a port event.
    virtual Result<> check_usable() const = 0;
    /// A service has one listener at a time.
    virtual Result<std::unique_ptr<Listener>> listen(std::uint64_t service,
                                                     std::function<void(ConnectionRequest&)> on_request) = 0;
    virtual Result<std::unique_ptr<Connection>> connect(std::uint64_t service, const PathRecord& path,
                                                        const Connection::Terms& terms,
                                                        Connection::Observer& observer) = 0;
    /// RoCE: the path through a GID entry, for a user that has no subnet administrator. Answers from the event loop.
    virtual void find_path(GidIndex entry, const Gid& to, std::function<void(const Result<PathRecord>&)> answer) = 0;
};

}  // namespace isthmus
