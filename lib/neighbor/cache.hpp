// The neighbour state machine of RFC 4861 section 7.3, which serves ARP too. It knows no packet format.
#pragma once

#include <functional>
#include <random>
#include <vector>

#include "lib/base/deadlines.hpp"
#include "lib/neighbor/neighbor.hpp"

namespace isthmus {

class NeighborCache {
public:
    struct Settings {
        std::size_t size = 0;
        Duration reachable_time{};
        Duration retransmit_time{};
        Duration stale_time{};
    };

    enum class State : std::uint8_t { incomplete, reachable, stale, probe, permanent };

    struct Entry {
        State state = State::incomplete;
        std::optional<Station> station;  // absent only while incomplete
        unsigned requests = 0;           // sent and unanswered
        Instant changed;
    };

    /// What a packet says about its sender.
    struct Claim {
        std::optional<Station> station;
        bool creates = false;   // it asked for our address, so it is about to talk to us
        bool confirms = false;  // it answers our request, so the way there works
        bool overrides = true;  // it may replace a known address
    };

    struct Solicit {
        NeighborKey key;
        std::optional<Station> station;  // absent: ask everyone
    };
    struct Install {
        NeighborKey key;
        Station station;
    };
    /// The neighbour is gone, or could not be found.
    struct Withdraw {
        NeighborKey key;
    };
    using Action = std::variant<Solicit, Install, Withdraw>;
    using Actions = std::vector<Action>;

    /// Whether packets have gone to the neighbour since this was last asked.
    using UseProbe = std::function<bool(const NeighborKey&)>;

    /// Dead addresses under a scan take no more of the table than this, or a quarter of a small one.
    static constexpr std::size_t most_incomplete = 16384;

    NeighborCache(const Settings& settings, std::uint32_t seed);

    /// Timers that are running keep their times, and a table that is too full shrinks only as its entries age.
    void configure(const Settings& settings) { settings_ = settings; }

    Actions add_permanent(const NeighborKey& key, const Station& station, Instant now);
    /// Permanent or not.
    Actions forget(const NeighborKey& key);
    /// A packet waits for this neighbour.
    Actions resolve(const NeighborKey& key, Instant now);
    Actions hear(const NeighborKey& key, const Claim& claim, Instant now);
    /// Handles a bounded number of timers; next_deadline() says whether more are due.
    Actions expire(Instant now, const UseProbe& was_used);

    std::optional<Instant> next_deadline() const { return timers_.earliest(); }
    const std::map<NeighborKey, Entry>& entries() const { return entries_; }

private:
    bool make_room(State state, Actions& actions);
    Entry& create(const NeighborKey& key, State state, Instant now);
    void enter(const NeighborKey& key, Entry& entry, State state, Instant now);
    void solicit(const NeighborKey& key, Entry& entry, Instant now, Actions& actions);
    void remove(NeighborKey key, Actions& actions);
    void on_timer(const NeighborKey& key, Instant now, const UseProbe& was_used, Actions& actions);

    Settings settings_;
    std::minstd_rand random_;
    std::map<NeighborKey, Entry> entries_;
    Deadlines<NeighborKey> timers_;
    std::set<std::pair<Instant, NeighborKey>> incomplete_;  // oldest first
    std::set<std::pair<Instant, NeighborKey>> stale_;
};

std::string to_string(NeighborCache::State state);

}  // namespace isthmus
