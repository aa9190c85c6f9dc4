#pragma once

#include <rte_ring.h>

#include <memory>
#include <span>

#include "dataplane/dpdk/allocation.hpp"

namespace isthmus {

/// An rte_ring of values, for one producer and one consumer. Each releases its own tail and acquires the other's, so a
/// pop sees all that was written before the push, an mbuf's contents too, and no slot is used again before it is read.
template <class T>
class Ring {
    static_assert(std::is_trivially_copyable_v<T>);
    static constexpr unsigned item_size = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer

public:
    /// `size` is a power of two.
    explicit Ring(unsigned size)
        : ring_(allocated(rte_ring_create_elem(unique_name("ring").c_str(), item_size, size, SOCKET_ID_ANY,
                                               RING_F_SP_ENQ | RING_F_SC_DEQ),
                          "a ring"),
                rte_ring_free) {}

    /// Takes as many as fit, and says how many.
    std::size_t push(std::span<const T> items) {
        return rte_ring_sp_enqueue_burst_elem(ring_.get(), items.data(), item_size, items.size(), nullptr);
    }
    bool push(const T& item) { return push(std::span{&item, 1}) == 1; }

    /// The part of `space` that was filled.
    std::span<T> pop(std::span<T> space) {
        return space.first(rte_ring_sc_dequeue_burst_elem(ring_.get(), space.data(), item_size, space.size(), nullptr));
    }

    bool empty() const { return rte_ring_empty(ring_.get()) != 0; }

private:
    std::unique_ptr<rte_ring, void (*)(rte_ring*)> ring_;
};

}  // namespace isthmus
