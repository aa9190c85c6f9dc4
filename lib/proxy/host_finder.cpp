#include "lib/proxy/host_finder.hpp"

#include <algorithm>

namespace isthmus {
namespace {

constexpr unsigned search_length = 3;  // in retransmission times
constexpr unsigned actions_per_call = 256;

bool is_among(InterfaceId side, const std::vector<InterfaceId>& sides) {
    return std::ranges::count(sides, side) != 0;
}

template <class Key>
std::size_t count_of(const std::map<Key, std::size_t>& counts, const Key& key) {
    const auto found = counts.find(key);
    return found == counts.end() ? 0 : found->second;
}

template <class Key>
void count_down(std::map<Key, std::size_t>& counts, const Key& key) {
    if (--counts.at(key) == 0) {
        counts.erase(key);
    }
}

}  // namespace

std::optional<HostFinder::Actions> HostFinder::seek(const HostKey& key, const Need& need, Instant now) {
    const Host* const host = find(key);
    std::vector<InterfaceId> sides = need.sides;
    std::erase_if(sides, [&](InterfaceId side) { return host != nullptr && host->is_pinned && side != host->side; });
    Actions actions;
    if (host != nullptr && !need.doubts && host->answered_at && now - *host->answered_at < retransmit_time_) {
        if (need.asker && is_among(host->side, sides)) {
            actions.emplace_back(Answer{key, *need.asker});
        }
        if (need.announces) {
            actions.emplace_back(Announce{key});
        }
        return actions;
    }
    if (sides.empty()) {
        return actions;
    }
    if (host == nullptr && !is_searching(key) && !has_room(need)) {
        return std::nullopt;
    }

    Search& search = is_searching(key) ? searches_.at(key) : open(key, need);
    search.announces = search.announces || need.announces;
    if (need.asker && std::ranges::count(search.waiters, *need.asker, &Waiter::asker) == 0) {
        // The oldest gives way, so that a crowd cannot keep a host from being asked for again.
        if (search.waiters.size() == most_askers) {
            search.waiters.erase(search.waiters.begin());
        }
        search.waiters.push_back({*need.asker, sides});
    }
    for (const InterfaceId side : sides) {
        const auto [asked, is_first] = search.asked_at.try_emplace(side, now);
        if (is_first) {
            timers_.set(key, now + search_length * retransmit_time_);
        }
        // A little less than hosts wait, so that each of their repeats is passed on.
        if (is_first || now - asked->second >= retransmit_time_ * 3 / 4) {
            asked->second = now;
            actions.emplace_back(Ask{key, side, is_first && host != nullptr && host->side == side});
        }
    }
    return actions;
}

bool HostFinder::expects(const HostKey& key, InterfaceId side) const {
    const Host* const host = find(key);
    if (host != nullptr && (host->side == side || host->is_pinned)) {
        return host->side == side;
    }
    return is_searching(key) && searches_.at(key).asked_at.contains(side);
}

HostFinder::Actions HostFinder::on_answer(const HostKey& key, InterfaceId side, bool is_router, Instant now) {
    Actions actions;
    if (!expects(key, side)) {
        return actions;
    }
    const auto [known, is_new] = hosts_.try_emplace(key, Host{.side = side});
    Host& host = known->second;
    const InterfaceId former_side = std::exchange(host.side, side);
    const bool has_moved = former_side != side;
    host.answered_at = now;
    host.is_router = is_router;
    if (has_moved) {
        count_down(hosts_by_side_, former_side);
    }
    if (is_new || has_moved) {
        ++hosts_by_side_[side];
        actions.emplace_back(Found{key, has_moved ? std::optional{former_side} : std::nullopt});
    }
    if (!is_searching(key)) {
        return actions;
    }
    const Search search = close(key);
    actions.emplace_back(Ended{key});
    for (const Waiter& waiter : search.waiters) {
        if (is_among(side, waiter.sides)) {
            actions.emplace_back(Answer{key, waiter.asker});
        }
    }
    if (search.announces || has_moved) {
        actions.emplace_back(Announce{key});
    }
    return actions;
}

HostFinder::Actions HostFinder::pin(const HostKey& key, InterfaceId side) {
    hosts_.emplace(key, Host{.side = side, .is_pinned = true});
    ++hosts_by_side_[side];
    return {Found{key}};
}

void HostFinder::forget(const HostKey& key) {
    if (const auto node = hosts_.extract(key)) {
        count_down(hosts_by_side_, node.mapped().side);
    }
}

HostFinder::Actions HostFinder::expire(Instant now) {
    Actions actions;
    while (actions.size() < actions_per_call) {
        const auto key = timers_.take_due(now);
        if (!key) {
            break;
        }
        close(*key);
        actions.emplace_back(Ended{*key});
    }
    return actions;
}

const HostFinder::Host* HostFinder::find(const HostKey& key) const {
    const auto found = hosts_.find(key);
    return found == hosts_.end() ? nullptr : &found->second;
}

std::size_t HostFinder::host_count(InterfaceId side) const {
    return count_of(hosts_by_side_, side);
}

bool HostFinder::has_room(const Need& need) const {
    const bool is_scan =
        need.is_from_scan || (need.sender && count_of(searches_by_sender_, *need.sender) >= few_searches);
    return searches_for_unknown_ < (is_scan ? most_searches_for_scans : most_searches);
}

// Searches for known hosts are not counted: there is at most one for each.
HostFinder::Search& HostFinder::open(const HostKey& key, const Need& need) {
    Search& search = searches_[key];
    search.is_for_unknown = !hosts_.contains(key);
    if (search.is_for_unknown) {
        ++searches_for_unknown_;
        search.sender = need.sender;
    }
    if (search.sender) {
        ++searches_by_sender_[*search.sender];
    }
    return search;
}

HostFinder::Search HostFinder::close(const HostKey& key) {
    Search search = std::move(searches_.extract(key).mapped());
    timers_.cancel(key);
    searches_for_unknown_ -= search.is_for_unknown ? 1 : 0;
    if (search.sender) {
        count_down(searches_by_sender_, *search.sender);
    }
    return search;
}

}  // namespace isthmus
