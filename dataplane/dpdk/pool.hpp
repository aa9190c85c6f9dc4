#pragma once

#include <memory>

struct rte_mempool;

namespace isthmus {

/// A pool of mbufs.
class Pool {
public:
    static constexpr unsigned cache_size = 256;
    /// The most that one thread's cache keeps from the others.
    static constexpr unsigned cached_per_thread = 2 * cache_size;

    struct Shape {
        unsigned count = 0;
        unsigned data_size = 0;  // not counting the headroom

        std::size_t memory() const;
    };

    Pool(const Shape& shape, int socket);

    rte_mempool* get() const { return pool_.get(); }
    unsigned size() const;
    unsigned in_use() const;

private:
    std::unique_ptr<rte_mempool, void (*)(rte_mempool*)> pool_;
};

}  // namespace isthmus
