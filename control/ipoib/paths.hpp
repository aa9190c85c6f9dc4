// The unicast side of an IPoIB link: one path for each remote GID, however many neighbours share it.
#pragma once

#include <map>

#include "control/ipoib/connections.hpp"
#include "lib/base/deadlines.hpp"
#include "lib/neighbor/neighbor.hpp"

namespace isthmus {

class Paths final : public PathHolder, private Connections::Neighborhood {
public:
    Paths(const Attachment& attachment, Connections::Settings connections, std::function<void()> on_peer_change);

    void install(const IpAddress& neighbor, const Station& station);
    void withdraw(const IpAddress& neighbor);
    /// Whether anything has gone to the neighbour since this was last asked.
    bool was_used(const IpAddress& neighbor);
    /// As a datagram. A few packets may wait for the path.
    void send_to(const Station& station, EtherType type, Bytes packet);

    /// Keeps a path to the station for good.
    void add_peer(const Station& peer);
    bool has_peers() const { return !peers_.empty(); }
    /// For those whose path is known.
    std::vector<std::unique_ptr<Endpoint>> make_peer_endpoints(GidIndex entry) const;

    /// A station that speaks from another LID than its path's has moved.
    void on_heard(const Station& station, Lid source);
    Lid lid_of(const Station& station) const;
    /// Null if it is not known.
    const PathRecord* record_of(const Station& station) const {
        return path_to({station.entry, key_of(station).second});
    }

    /// Asks for every path again. The old ones are used until the answers come.
    void refresh();
    void remake_endpoints();

    Connections& connections() { return connections_; }
    const Connections& connections() const { return connections_; }

    bool holds_path(GidIndex entry, const std::optional<Gid>& gid) const override;
    void refresh_path(GidIndex entry, const std::optional<Gid>& gid) override;

private:
    using Key = std::pair<GidIndex, Gid>;

    struct Waiting {
        Qpn qpn;
        EtherType type;
        Buffer packet;
    };
    struct Neighbor {
        Qpn qpn;
        bool accepts_connections = false;
        // An endpoint has one mark of use, which both was_used() and has_traffic() take.
        bool was_used = false;
        bool had_traffic = false;

        bool is_behind(const Connections::Key& peer) const { return accepts_connections && qpn == peer.qpn; }
    };
    struct Path {
        std::optional<PathRecord> record;
        bool querying = false;
        bool outdated = false;  // the open query may give an answer that is old already
        bool suspect = false;   // our own packets wait for the open query, though there is a record
        bool is_peer = false;
        unsigned failures = 0;
        Instant quiet_until;  // traffic causes no query before this
        std::map<IpAddress, Neighbor> neighbors;
        std::vector<Waiting> waiting;

        bool is_quiet() const { return !querying && EventLoop::now() < quiet_until; }
    };

    static Key key_of(const Station& station) { return {station.entry, std::get<IpoibAddress>(station.address).gid}; }
    static Qpn qpn_of(const Station& station) { return std::get<IpoibAddress>(station.address).qpn(); }

    const PathRecord* path_to(const Connections::Key& peer) const override;
    void on_new_way(const Connections::Key& peer) override;
    bool has_traffic(const Connections::Key& peer) override;

    void collect_use(const IpAddress& address, Neighbor& neighbor) const;
    std::unique_ptr<Endpoint> make_endpoint(const Path& path, Qpn qpn) const;
    void transmit(const Path& path, Qpn qpn, EtherType type, Bytes packet) const;
    void query(const Key& key, Path& path);
    /// The wire disagrees with what is known of the path.
    void doubt(const Key& key);
    void ask_again(const Key& key, Path& path);
    void set_endpoint(const Key& key, const Path& path, const IpAddress& address);
    void set_endpoints(const Key& key, const Path& path);
    void on_failure(const Key& key, Path& path);
    void on_answer(const Key& key, const Result<PathRecord>& answer);
    void unlink(const IpAddress& neighbor);
    /// After a neighbour has left the path, or has changed.
    void release_peer(const Key& key, const Neighbor& former);
    void forget_if_unused(const Key& key);
    void retry();

    const Attachment& attachment_;
    std::function<void()> on_peer_change_;
    std::map<Key, Path> paths_;
    std::map<IpAddress, Key> path_of_;
    std::vector<Station> peers_;
    std::size_t waiting_count_ = 0;
    Deadlines<Key> retries_;
    Trigger retry_timer_;
    Connections connections_;
};

}  // namespace isthmus
