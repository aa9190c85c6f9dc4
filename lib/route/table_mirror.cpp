#include "lib/route/table_mirror.hpp"

#include <algorithm>

namespace isthmus {

void TableMirror::on_added(const KernelRoute& route, Arrival arrival) {
    if (is_listing_) {
        noticed_.insert(route.key);
    }
    const auto place = entries_.lower_bound(route.key);
    if (!is_at(place, route) || arrival == Arrival::alone ||
        (arrival == Arrival::replacing && !place->second.has_siblings)) {
        set(place, route);
    } else {
        place->second.has_siblings = true;
        place->second.listing = listing_;
        doubt();
    }
}

void TableMirror::on_removed(const KernelRoute& route) {
    if (is_listing_) {
        noticed_.insert(route.key);
        may_have_gaps_ = may_have_gaps_ || !route.key.to.address.is_ipv4();
    }
    const auto place = entries_.find(route.key);
    if (place == entries_.end()) {
        return;
    }
    if (!place->second.has_siblings && place->second.way == route.way) {
        erase(place);
    } else {
        place->second.listing = listing_;
        doubt();
    }
}

void TableMirror::reconsider(unsigned device) {
    if (!knows_device(device)) {
        return;
    }
    for (auto place = entries_.begin(); place != entries_.end(); ++place) {
        if (std::ranges::count(place->second.way.hops, device, &KernelRoute::Hop::device) != 0) {
            offer(place);
        }
    }
}

void TableMirror::clear() {
    while (!entries_.empty()) {
        erase(entries_.begin());
    }
}

void TableMirror::begin_listing() {
    ++listing_;
    is_listing_ = true;
    has_overflowed_ = may_have_gaps_ = listing_differed_ = false;
    noticed_.clear();
    sweep_from_.reset();
}

void TableMirror::on_listed(const KernelRoute& route) {
    const auto place = entries_.lower_bound(route.key);
    if (noticed_.contains(route.key)) {
        if (!is_at(place, route) || place->second.way != route.way) {
            doubt();
        }
    } else if (is_at(place, route) && place->second.listing == listing_) {
        place->second.has_siblings = true;
    } else if (set(place, route)) {
        listing_differed_ = true;
    }
}

// One with gaps is repeated until one has none, or a second tells nothing new.
void TableMirror::end_listing() {
    is_listing_ = false;
    noticed_.clear();
    sweep_from_ = KernelRoute::Key{};
    const bool is_second = std::exchange(last_had_gaps_, may_have_gaps_);
    if (may_have_gaps_ && (listing_differed_ || !is_second)) {
        doubt();
    }
}

void TableMirror::sweep(std::size_t count) {
    auto place = entries_.lower_bound(sweep_from_.value());
    for (; count != 0 && place != entries_.end(); --count) {
        Entry& entry = place->second;
        if (entry.listing == listing_) {
            ++place;
        } else if (may_have_gaps_ && !std::exchange(entry.was_missed, true)) {
            doubt();
            ++place;
        } else {
            place = erase(place);
        }
    }
    sweep_from_ = place == entries_.end() ? std::nullopt : std::optional{place->first};
}

bool TableMirror::is_at(Entries::iterator place, const KernelRoute& route) const {
    return place != entries_.end() && place->first == route.key;
}

bool TableMirror::set(Entries::iterator place, const KernelRoute& route) {
    const bool is_new = !is_at(place, route);
    if (is_new && entries_.size() == capacity_) {
        has_overflowed_ = true;
        return false;
    }
    if (is_new) {
        place = entries_.emplace_hint(place, route.key, Entry{});
    }
    Entry& entry = place->second;
    entry.listing = listing_;
    entry.has_siblings = entry.was_missed = false;
    if (!is_new && entry.way == route.way) {
        return false;
    }
    entry.way = route.way;
    for (const KernelRoute::Hop& hop : route.way.hops) {
        devices_.insert(hop.device);
    }
    offer(place);
    return true;
}

void TableMirror::offer(Entries::iterator place) {
    auto& [key, entry] = *place;
    if (std::exchange(entry.is_taken, sink_.add(key, entry.way))) {
        sink_.remove(key);
        --taken_;
    }
    taken_ += entry.is_taken ? 1 : 0;
}

TableMirror::Entries::iterator TableMirror::erase(Entries::iterator place) {
    if (place->second.is_taken) {
        sink_.remove(place->first);
        --taken_;
    }
    // Not at the first free place, or a table at the limit would be listed without end.
    if (has_overflowed_ && entries_.size() <= capacity_ - capacity_ / 10) {
        doubt();
    }
    return entries_.erase(place);
}

}  // namespace isthmus
