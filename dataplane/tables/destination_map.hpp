#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "dataplane/burst.hpp"
#include "dataplane/packet.hpp"
#include "lib/base/garbage.hpp"

struct rte_hash;

namespace isthmus {

/// An rte_hash from destinations to pointers, which allocates nothing once it is made.
class DestinationMap {
public:
    /// With a collector, other threads may look up while one changes it. Without, it is one thread's own.
    DestinationMap(std::size_t capacity, Collector* collector);

    static std::size_t memory_for(std::size_t capacity) { return 256 * capacity; }

    void* find(const Destination& key) const;
    /// At most a burst of keys. Those that are absent give null.
    void find_all(std::span<const Destination> keys, void** values) const;

    /// Adds or replaces. False if it is full.
    bool set(const Destination& key, void* value);
    void erase(const Destination& key);

    std::vector<void*> values() const;

private:
    std::unique_ptr<rte_hash, void (*)(rte_hash*)> hash_;
    Collector* collector_;
};

/// Endpoints or groups by destination: lock-free for workers, and owned by the control thread.
template <class T>
class DestinationTable {
public:
    DestinationTable(std::size_t capacity, Collector& collector) : map_(capacity, &collector), collector_(collector) {}
    DestinationTable(const DestinationTable&) = delete;
    DestinationTable& operator=(const DestinationTable&) = delete;
    ~DestinationTable() {
        for (void* value : map_.values()) {
            delete static_cast<T*>(value);
        }
    }

    const T* find(const Destination& key) const { return static_cast<const T*>(map_.find(key)); }
    void find_all(std::span<const Destination> keys, const T** values) const {
        map_.find_all(keys, reinterpret_cast<void**>(const_cast<T**>(values)));
    }

    /// False if the table is full.
    bool publish(const Destination& key, std::unique_ptr<T> value) {
        const T* const replaced = find(key);
        if (!map_.set(key, value.get())) {
            return false;
        }
        std::ignore = value.release();
        retire(replaced);
        return true;
    }

    void withdraw(const Destination& key) {
        const T* const value = find(key);
        map_.erase(key);
        retire(value);
    }

    /// Whether a worker has sent to it since this was last asked.
    bool take_use(const Destination& key) const {
        const T* const value = find(key);
        return value != nullptr && value->use.take();
    }

private:
    void retire(const T* value) {
        if (value != nullptr) {
            collector_.retire(as_garbage(std::unique_ptr<const T>{value}));
        }
    }

    DestinationMap map_;
    Collector& collector_;
};

}  // namespace isthmus
