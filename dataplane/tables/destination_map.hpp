// A hash table for one writer and any number of readers that never wait.
//
// The key and the link lie in the entry itself, so a hit costs the bucket and the cache line that the packet needs
// anyway; rte_hash took an eighth of the whole forwarding path. A reader on an entry that is taken out still finds the
// rest of the chain through it. Links are stored with release and loaded with acquire, so entries are seen whole.
#pragma once

#include <atomic>
#include <utility>
#include <vector>

#include "dataplane/packet.hpp"
#include "lib/base/garbage.hpp"
#include "lib/base/random.hpp"

namespace isthmus {

struct MapEntry {
    Destination key;
    std::atomic<MapEntry*> next_in_bucket{nullptr};
};

/// Owns nothing, and allocates nothing once it is made.
template <std::derived_from<MapEntry> T>
class DestinationMap {
public:
    /// It holds any number of entries, and is fastest up to `expected`.
    explicit DestinationMap(std::size_t expected)
        : buckets_(std::bit_ceil(2 * expected)), mask_(buckets_.size() - 1), seed_(random_seed()) {}

    T* find(const Destination& key) const {
        MapEntry* entry = buckets_[key.hash(seed_) & mask_].load(std::memory_order_acquire);
        while (entry != nullptr && entry->key != key) {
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
    std::uint64_t seed_;  // addresses come from the wire, so their senders must not know which collide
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

    void publish(const Destination& key, std::unique_ptr<T> value) {
        value->key = key;
        retire(map_.insert(*value.release()));
    }
    void withdraw(const Destination& key) { retire(map_.erase(key)); }

    /// Whether a worker has sent to it since this was last asked.
    bool take_use(const Destination& key) const {
        const T* const value = find(key);
        return value != nullptr && value->use.take();
    }

private:
    void retire(T* value) {
        if (value != nullptr) {
            collector_.retire(as_garbage(std::unique_ptr<T>{value}));
        }
    }

    DestinationMap<T> map_;
    Collector& collector_;
};

}  // namespace isthmus
