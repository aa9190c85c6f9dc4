// A hash table for one writer and any number of readers that never wait.
//
// The key and the link lie in the entry itself, so a hit costs the bucket and the cache line that the packet needs
// anyway; rte_hash took an eighth of the whole forwarding path. A reader on an entry that is taken out still finds the
// rest of the chain through it. Links are stored with release and loaded with acquire, so entries are seen whole.
#pragma once

#include <atomic>
#include <set>
#include <utility>
#include <vector>

#include "dataplane/packet.hpp"
#include "dataplane/tables/shortcut.hpp"
#include "lib/base/garbage.hpp"
#include "lib/base/population.hpp"
#include "lib/base/random.hpp"

namespace isthmus {

struct MapEntry {
    std::atomic<MapEntry*> next_in_bucket{nullptr};
    [[no_unique_address]] Destination key;  // an endpoint uses its padding
};

/// Owns nothing, and allocates nothing once it is made.
template <std::derived_from<MapEntry> T>
class DestinationMap {
public:
    /// It holds any number of entries, and is fastest up to `expected`.
    explicit DestinationMap(std::size_t expected)
        : buckets_(std::bit_ceil(2 * expected)), mask_(buckets_.size() - 1), seed_{random_seed(), random_seed()} {}

    T* find(const Destination& key) const { return find_from(first_for(key), key); }

    /// A lookup in three steps. Taking each for a whole burst lets the cache misses overlap.
    void prefetch_bucket(const Destination& key) const { __builtin_prefetch(&bucket_of(key)); }
    MapEntry* first_for(const Destination& key) const { return bucket_of(key).load(std::memory_order_acquire); }
    static T* find_from(MapEntry* entry, const Destination& key) {
        while (entry != nullptr && entry->key != key) [[unlikely]] {
            entry = entry->next_in_bucket.load(std::memory_order_acquire);
        }
        return static_cast<T*>(entry);
    }

    /// Returns the entry that it replaces.
    T* insert(T& entry) {
        Link& link = link_to(entry.key);
        MapEntry* const replaced = link.load(std::memory_order_relaxed);
        entry.next_in_bucket.store(replaced == nullptr ? nullptr : successor_of(*replaced), std::memory_order_relaxed);
        link.store(&entry, std::memory_order_release);
        return static_cast<T*>(replaced);
    }

    T* erase(const Destination& key) {
        Link& link = link_to(key);
        MapEntry* const erased = link.load(std::memory_order_relaxed);
        if (erased != nullptr) {
            link.store(successor_of(*erased), std::memory_order_release);
        }
        return static_cast<T*>(erased);
    }

    /// The visitor may destroy the entry.
    template <class Visitor>
    void for_each(Visitor visit) const {
        for (const Link& bucket : buckets_) {
            for (MapEntry* entry = bucket.load(std::memory_order_relaxed); entry != nullptr;) {
                visit(static_cast<T*>(std::exchange(entry, successor_of(*entry))));
            }
        }
    }

private:
    using Link = std::atomic<MapEntry*>;

    const Link& bucket_of(const Destination& key) const { return buckets_[key.hash(seed_) & mask_]; }

    static MapEntry* successor_of(const MapEntry& entry) {
        return entry.next_in_bucket.load(std::memory_order_relaxed);
    }

    /// The link that leads to the key's entry, or else the one that ends its chain.
    Link& link_to(const Destination& key) {
        Link* link = &buckets_[key.hash(seed_) & mask_];
        for (MapEntry* entry = *link; entry != nullptr && entry->key != key; entry = *link) {
            link = &entry->next_in_bucket;
        }
        return *link;
    }

    std::vector<Link> buckets_;
    std::size_t mask_;
    Destination::Seed seed_;  // addresses come from the wire, so their senders must not know which collide
};

/// Endpoints or groups, owned by the control thread and read by workers.
template <class T>
class DestinationTable {
public:
    DestinationTable(std::size_t expected, Collector& collector) : map_(expected), collector_(collector) {}
    DestinationTable(const DestinationTable&) = delete;
    DestinationTable& operator=(const DestinationTable&) = delete;
    ~DestinationTable() { map_.for_each(std::default_delete<T>{}); }

    const T* find(const Destination& key) const { return map_.find(key); }

    const DestinationMap<T>& map() const { return map_; }
    bool is_large() const { return population_.is_large(); }

    void publish(const Destination& key, std::unique_ptr<T> value) {
        value->key = key;
        population_.add();
        T* const entry = value.release();
        replace(key, map_.insert(*entry), entry);
    }
    void withdraw(const Destination& key) { replace(key, map_.erase(key), nullptr); }

    /// The shortcut follows the key's entry until it is removed.
    void add_shortcut(const Destination& key, const Shortcut<T>& shortcut) {
        shortcuts_.emplace(key, &shortcut);
        shortcut.set(find(key));
    }
    void remove_shortcut(const Destination& key, const Shortcut<T>& shortcut) {
        shortcuts_.erase({key, &shortcut});
        shortcut.set(nullptr);
    }

    /// Whether a worker has sent to it since this was last asked.
    bool take_use(const Destination& key) const {
        const T* const value = find(key);
        return value != nullptr && value->use.take();
    }

private:
    void replace(const Destination& key, T* old, const T* current) {
        for (auto each = shortcuts_.lower_bound({key, nullptr}); each != shortcuts_.end() && each->first == key;
             ++each) {
            each->second->set(current);
        }
        if (old != nullptr) {
            population_.remove();
            collector_.retire(as_garbage(std::unique_ptr<T>{old}));
        }
    }

    DestinationMap<T> map_;
    Collector& collector_;
    Population population_;
    std::set<std::pair<Destination, const Shortcut<T>*>> shortcuts_;
};

}  // namespace isthmus
