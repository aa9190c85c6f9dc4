#pragma once

#include <atomic>
#include <cstddef>

namespace isthmus {

/// Tells a table's readers whether it has outgrown a core's own cache, so that prefetching is worth its instructions.
class Population {
public:
    static constexpr std::size_t cached_objects = 1024;

    void add() { note(++objects_); }
    void remove() { note(--objects_); }
    std::size_t size() const { return objects_; }
    bool is_large() const { return is_large_.load(std::memory_order_relaxed); }

private:
    void note(std::size_t objects) {
        if (is_large() != (objects > cached_objects)) {
            is_large_.store(objects > cached_objects, std::memory_order_relaxed);
        }
    }

    std::atomic<bool> is_large_{false};
    alignas(64) std::size_t objects_ = 0;  // on a line that readers never load
};

}  // namespace isthmus
