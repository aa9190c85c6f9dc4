// The connected mode of an IPoIB link (RFC 4755): listens, runs a Peering for each peer, and reaps idle connections.
#pragma once

#include <map>
#include <set>

#include "control/connection/connection.hpp"
#include "control/ipoib/attachment.hpp"
#include "lib/base/deadlines.hpp"
#include "lib/base/pace.hpp"
#include "lib/ipoib/peering.hpp"
#include "lib/ipoib/private_data.hpp"

namespace isthmus {

class Connections {
public:
    struct Settings {
        Connector* connector = nullptr;  // null in datagram mode
        std::vector<GidIndex> entries;
        std::uint16_t mtu = 0;
        std::size_t limit = 0;  // in queue pairs
        Duration idle_time{};
    };

    /// A peer is a remote interface, as met through one entry.
    struct Key {
        GidIndex entry;
        Gid gid;
        Qpn qpn;

        auto operator<=>(const Key&) const = default;
    };

    /// Who knows the neighbours that are reached through each peer.
    class Neighborhood {
    public:
        /// Null if it is not known.
        virtual const PathRecord* path_to(const Key& peer) const = 0;
        virtual void on_new_way(const Key& peer) = 0;
        /// Whether packets have gone to the peer since this was last asked.
        virtual bool has_traffic(const Key& peer) = 0;

    protected:
        ~Neighborhood() = default;
    };

    struct Status {
        Key peer;
        Connection::Status connection;
        bool is_sending = false;
        Qpn local;
        std::uint16_t mtu = 0;  // zero until the peer has named its own
        ReliablePair::Statistics statistics;
    };

    /// Asks for the path to a peer whose LID is in doubt. The answer leads to stop() or verify(), if it is news.
    using Doubt = std::function<void(const Key& peer)>;

    Connections(const Attachment& attachment, Settings settings, Neighborhood& neighborhood, Doubt doubt);

    /// Listens if it can. Connections end unless the link is up with the key and the QPN that they were made with, and
    /// the caller publishes all endpoints anew.
    void follow_link(Pkey pkey);
    /// Whether the port has gained or lost the ability since follow_link().
    bool is_outdated() const;
    /// Or will be, once the port is active.
    bool is_listening() const { return is_listening_; }
    /// Why it does not listen, though it is configured to.
    const std::string& problem() const { return problem_; }

    /// A packet is held for the peer, whose path is known.
    void demand(const Key& key);
    Peering::Way way_to(const Key& key) const;
    /// For a peer whose way is a connection.
    std::unique_ptr<Endpoint> make_endpoint(const Key& key) const;
    /// The peer's last neighbour has gone.
    void release(const Key& key);
    /// The path has changed. The caller publishes its endpoints anew.
    void stop(GidIndex entry, const Gid& gid);
    /// The path has become known: closes what was accepted from another LID. The caller publishes its endpoints anew.
    void verify(GidIndex entry, const Gid& gid, Lid lid);

    /// Of the peers that follow `after`, until there are `enough`. A peer's two connections stay together.
    std::vector<Status> status(const std::optional<Key>& after, std::size_t enough) const;
    std::size_t count() const { return pair_count_; }
    /// Zero in datagram mode.
    std::size_t limit() const { return settings_.connector != nullptr ? settings_.limit : 0; }

private:
    using Side = Peering::Side;
    struct Peer;

    /// The place of one of a peer's two connections.
    struct Slot final : Connection::Observer {
        Slot(Peer& its_peer, Side its_side) : peer(its_peer), side(its_side) {}

        bool on_reply(Bytes private_data) override;
        void on_established() override;
        void on_closed(const Result<>& how) override;

        Peer& peer;
        Side side;
        std::uint16_t mtu = 0;
        Instant established_at;
        std::unique_ptr<Connection> connection;
    };

    /// Messages, over both connections.
    struct Counts {
        std::uint64_t sent = 0;
        std::uint64_t received = 0;

        bool operator==(const Counts&) const = default;
    };

    struct Peer {
        Peer(Connections& its_owner, const Key& its_key);
        Peer(const Peer&) = delete;
        Peer& operator=(const Peer&) = delete;

        Slot& slot(Side side) { return side == Side::ours ? ours : theirs; }
        const Slot* sending() const;
        Counts count() const;

        Connections& owner;
        Key key;
        Peering peering;
        Slot ours{*this, Side::ours};
        Slot theirs{*this, Side::theirs};
        Counts counts;           // at the last check
        bool was_heard = false;  // between the last two checks
        Instant active_at;
        Instant check_at;
        Pace<4, 40> replacements;  // of their connection
    };

    Result<> listen();
    void on_request(ConnectionRequest& request);
    bool is_credible(const Key& key, Lid sender) const;
    void accept(ConnectionRequest& request, Peer& peer, std::uint16_t mtu, bool shares);
    Connection::Terms terms_for(const Key& key) const;
    Result<std::unique_ptr<Connection>> connect(Peer& peer);
    /// Takes the connection that was asked for or accepted, if there is one.
    void adopt(Slot& slot, Result<std::unique_ptr<Connection>> made);
    bool has_room();
    /// The peer may be gone afterwards.
    void apply(Peer& peer, const Peering::Actions& actions);
    void apply_unpublished(Peer& peer, Peering::Actions actions);
    void stop(Peer& peer);
    void schedule(Peer& peer);
    Duration check_interval() const;
    void on_timer();
    void check_activity(Peer& peer, Instant now);

    const Attachment& attachment_;
    Settings settings_;
    Neighborhood& neighborhood_;
    Doubt doubt_;
    Pkey pkey_;
    Qpn qpn_;
    std::unique_ptr<Connector::Listener> listener_;
    bool is_listening_ = false;
    std::string problem_;
    std::string reported_;
    std::map<Key, Peer> peers_;
    std::set<Key> initiated_;  // the peers that have a connection of ours
    std::size_t pair_count_ = 0;
    Instant next_limit_warning_;
    Deadlines<Key> deadlines_;
    Trigger timer_;
};

}  // namespace isthmus
