#include "lib/neighbor/cache.hpp"

#include <algorithm>

namespace isthmus {
namespace {

constexpr unsigned multicast_requests = 3;
// A known neighbour is asked directly first. Asking everyone afterwards finds one that came back under another
// address without a word, while packets still go to the old one.
constexpr unsigned unicast_requests = 2;
// RFC 4861's DELAY_FIRST_PROBE_TIME, in retransmission times.
constexpr unsigned stale_check_interval = 5;
constexpr unsigned timers_per_call = 256;

}  // namespace

NeighborCache::NeighborCache(const Settings& settings, std::uint32_t seed) : settings_(settings), random_(seed) {}

NeighborCache::Actions NeighborCache::add_permanent(const NeighborKey& key, const Station& station, Instant now) {
    Entry& entry = entries_[key];
    entry.station = station;
    enter(key, entry, State::permanent, now);
    return {Install{key, station}};
}

NeighborCache::Actions NeighborCache::forget(const NeighborKey& key) {
    Actions actions;
    if (entries_.contains(key)) {
        remove(key, actions);
    }
    return actions;
}

NeighborCache::Actions NeighborCache::resolve(const NeighborKey& key, Instant now) {
    Actions actions;
    if (const auto known = entries_.find(key); known != entries_.end()) {
        Entry& entry = known->second;
        if (entry.station) {
            actions.emplace_back(Install{key, *entry.station});  // its path was lost, or never found
        }
        // Without an endpoint its use leaves no mark, so nothing else would find out that it has moved.
        if (entry.state == State::stale) {
            enter(key, entry, State::probe, now);
            solicit(key, entry, now, actions);
        }
    } else if (make_room(State::incomplete, actions)) {
        solicit(key, create(key, State::incomplete, now), now, actions);
    } else {
        actions.emplace_back(Withdraw{key});
    }
    return actions;
}

NeighborCache::Actions NeighborCache::hear(const NeighborKey& key, const Claim& claim, Instant now) {
    Actions actions;
    const auto known = entries_.find(key);
    if (known == entries_.end()) {
        if (claim.creates && claim.station && make_room(State::stale, actions)) {
            create(key, State::stale, now).station = claim.station;
            actions.emplace_back(Install{key, *claim.station});
        }
        return actions;
    }
    Entry& entry = known->second;
    if (entry.state == State::permanent || (!entry.station && !claim.station)) {
        return actions;
    }
    const bool differs = claim.station && claim.station != entry.station;
    if (differs && entry.station && !claim.overrides) {
        if (entry.state == State::reachable) {
            enter(key, entry, State::stale, now);
        }
        return actions;
    }
    if (differs) {
        entry.station = claim.station;
        actions.emplace_back(Install{key, *claim.station});
    }
    if (claim.confirms || differs) {
        enter(key, entry, claim.confirms ? State::reachable : State::stale, now);
    }
    return actions;
}

NeighborCache::Actions NeighborCache::expire(Instant now, const UseProbe& was_used) {
    Actions actions;
    for (unsigned count = 0; count < timers_per_call; ++count) {
        const auto key = timers_.take_due(now);
        if (!key) {
            break;
        }
        on_timer(*key, now, was_used, actions);
    }
    return actions;
}

void NeighborCache::on_timer(const NeighborKey& key, Instant now, const UseProbe& was_used, Actions& actions) {
    Entry& entry = entries_.at(key);
    if (entry.state == State::incomplete || entry.state == State::probe) {
        if (entry.requests < multicast_requests + (entry.station ? unicast_requests : 0)) {
            solicit(key, entry, now, actions);
        } else {
            remove(key, actions);
        }
    } else if (was_used(key)) {
        enter(key, entry, State::probe, now);
        solicit(key, entry, now, actions);
    } else if (entry.state == State::reachable) {
        enter(key, entry, State::stale, now);
    } else if (now - entry.changed >= settings_.stale_time) {
        remove(key, actions);
    } else {
        timers_.set(key, now + stale_check_interval * settings_.retransmit_time);
    }
}

// Neighbours in use are reachable or being probed, so they are never what gives way.
bool NeighborCache::make_room(State state, Actions& actions) {
    const bool too_many_incomplete =
        state == State::incomplete && incomplete_.size() >= std::min(most_incomplete, settings_.size / 4 + 1);
    if (!too_many_incomplete && entries_.size() < settings_.size) {
        return true;
    }
    // An open request gives way last when it is one of few, or a full table could never learn anything.
    const bool scanning = too_many_incomplete || incomplete_.size() > settings_.size / 16;
    const auto& victims = scanning || stale_.empty() ? incomplete_ : stale_;
    if (victims.empty()) {
        return false;
    }
    remove(victims.begin()->second, actions);
    return true;
}

NeighborCache::Entry& NeighborCache::create(const NeighborKey& key, State state, Instant now) {
    Entry& entry = entries_[key];
    enter(key, entry, state, now);
    return entry;
}

void NeighborCache::enter(const NeighborKey& key, Entry& entry, State state, Instant now) {
    incomplete_.erase({entry.changed, key});
    stale_.erase({entry.changed, key});
    timers_.cancel(key);
    entry.state = state;
    entry.changed = now;
    entry.requests = 0;
    if (state == State::incomplete) {
        incomplete_.emplace(now, key);
    } else if (state == State::stale) {
        stale_.emplace(now, key);
        timers_.set(key, now + stale_check_interval * settings_.retransmit_time);
    } else if (state == State::reachable) {
        // Spread out, so that neighbours learned together are not probed together.
        const Duration::rep longest = settings_.reachable_time.count();
        timers_.set(key, now + Duration{std::uniform_int_distribution{longest / 2, longest}(random_)});
    }
}

void NeighborCache::solicit(const NeighborKey& key, Entry& entry, Instant now, Actions& actions) {
    actions.emplace_back(Solicit{key, entry.requests < unicast_requests ? entry.station : std::nullopt});
    ++entry.requests;
    timers_.set(key, now + settings_.retransmit_time);
}

// The key is copied, because callers pass the ones that this erases.
void NeighborCache::remove(NeighborKey key, Actions& actions) {
    const Instant changed = entries_.extract(key).mapped().changed;
    incomplete_.erase({changed, key});
    stale_.erase({changed, key});
    timers_.cancel(key);
    actions.emplace_back(Withdraw{key});
}

std::string to_string(NeighborCache::State state) {
    constexpr std::array names{"incomplete", "reachable", "stale", "probe", "permanent"};
    return names.at(static_cast<std::size_t>(state));
}

}  // namespace isthmus
