#include "dataplane/dpdk/pool.hpp"

#include <rte_eal.h>
#include <rte_mbuf.h>

#include "dataplane/dpdk/allocation.hpp"

namespace isthmus {
namespace {

/// On another NUMA node if this one has no room. The pool's socket_id then is SOCKET_ID_ANY.
rte_mempool* create_near(int socket, const Pool::Shape& shape) {
    const auto create = [&](int where) {
        return rte_pktmbuf_pool_create(unique_name("pool").c_str(), shape.count, Pool::cache_size, 0,
                                       RTE_PKTMBUF_HEADROOM + shape.data_size, where);
    };
    // Without hugepages all memory counts as on no node.
    rte_mempool* const local = socket != SOCKET_ID_ANY && rte_eal_has_hugepages() != 0 ? create(socket) : nullptr;
    return local != nullptr ? local : create(SOCKET_ID_ANY);
}

}  // namespace

std::size_t Pool::Shape::memory() const {
    constexpr std::size_t header_and_padding = 384;
    const std::size_t object = sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + data_size + header_and_padding;
    // Objects may be kept from crossing pages, which can waste nearly half.
    return 2 * object * count + RTE_MAX_LCORE * sizeof(rte_mempool_cache);
}

Pool::Pool(const Shape& shape, int socket)
    : pool_(allocated(create_near(socket, shape), "packet buffers"), rte_mempool_free) {}

unsigned Pool::size() const {
    return pool_->size;
}

unsigned Pool::in_use() const {
    return rte_mempool_in_use_count(get());
}

}  // namespace isthmus
