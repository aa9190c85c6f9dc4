// Finds out on which side of a shared subnet a host is, by asking. It knows no packet format.
//
// A host is learned only from its answer to our own request. Requests are never repeated by a timer: whoever needs the
// host asks again, and so do workers for their held packets.
#pragma once

#include <variant>
#include <vector>

#include "lib/base/deadlines.hpp"
#include "lib/neighbor/neighbor.hpp"

namespace isthmus {

struct HostKey {
    std::uint16_t vrf = 0;
    IpAddress address;

    auto operator<=>(const HostKey&) const = default;
};

class HostFinder {
public:
    struct Host {
        InterfaceId side{};
        std::optional<Instant> answered_at;
        bool is_router = false;
        bool is_pinned = false;  // a configured neighbour, which never moves
    };

    /// A host that waits for our answer.
    struct Asker {
        NeighborKey key;
        GidIndex entry;
        std::optional<LinkAddress> link;

        bool operator==(const Asker&) const = default;
    };

    struct Need {
        std::vector<InterfaceId> sides;     // where to ask
        std::optional<NeighborKey> sender;  // who has caused it, if that is known
        bool is_from_scan = false;
        bool doubts = false;         // even a recent answer is not trusted
        bool announces = false;      // once it has answered
        std::optional<Asker> asker;  // is answered if the host is on one of `sides`
    };

    struct Ask {
        HostKey key;
        InterfaceId side;
        bool is_direct = false;  // it is known there, so the others need not be troubled
    };
    /// It is new, or has moved.
    struct Found {
        HostKey key;
        std::optional<InterfaceId> former_side;
    };
    struct Answer {
        HostKey key;
        Asker asker;
    };
    struct Announce {
        HostKey key;
    };
    /// Packets that wait for it need wait no longer, whether it has been found or not.
    struct Ended {
        HostKey key;
    };
    using Action = std::variant<Ask, Found, Answer, Announce, Ended>;
    using Actions = std::vector<Action>;

    // Searches for unknown hosts. A sender with many of its own is taken for a scan, and gets only the smaller share.
    static constexpr std::size_t most_searches = 4096;
    static constexpr std::size_t most_searches_for_scans = 1024;
    static constexpr std::size_t few_searches = 16;
    static constexpr std::size_t most_askers = 64;  // of one search

    /// An answer is trusted for that long, and a search lasts three times as long.
    void set_retransmit_time(Duration time) { retransmit_time_ = time; }

    /// Nothing if there is no room.
    std::optional<Actions> seek(const HostKey& key, const Need& need, Instant now);
    /// Whether an answer from there would be believed.
    bool expects(const HostKey& key, InterfaceId side) const;
    Actions on_answer(const HostKey& key, InterfaceId side, bool is_router, Instant now);
    /// Only for a host that is not known.
    Actions pin(const HostKey& key, InterfaceId side);
    void forget(const HostKey& key);
    /// Handles a bounded number of timers; next_deadline() says whether more are due.
    Actions expire(Instant now);

    std::optional<Instant> next_deadline() const { return timers_.earliest(); }
    /// Null if it is not known.
    const Host* find(const HostKey& key) const;
    const std::map<HostKey, Host>& hosts() const { return hosts_; }
    std::size_t host_count(InterfaceId side) const;
    bool is_searching(const HostKey& key) const { return searches_.contains(key); }
    std::size_t search_count() const { return searches_.size(); }

private:
    struct Waiter {
        Asker asker;
        std::vector<InterfaceId> sides;
    };
    struct Search {
        std::map<InterfaceId, Instant> asked_at;
        std::vector<Waiter> waiters;
        std::optional<NeighborKey> sender;
        bool is_for_unknown = false;
        bool announces = false;
    };

    bool has_room(const Need& need) const;
    Search& open(const HostKey& key, const Need& need);
    Search close(const HostKey& key);

    Duration retransmit_time_ = std::chrono::seconds{1};
    std::map<HostKey, Host> hosts_;
    std::map<InterfaceId, std::size_t> hosts_by_side_;
    std::map<HostKey, Search> searches_;
    std::map<NeighborKey, std::size_t> searches_by_sender_;
    std::size_t searches_for_unknown_ = 0;
    Deadlines<HostKey> timers_;
};

}  // namespace isthmus
