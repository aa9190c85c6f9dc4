// Describes packets to an adapter as they lie, segment by segment.
#pragma once

#include <infiniband/verbs.h>

#include "dataplane/dpdk/mbuf.hpp"
#include "dataplane/verbs/memory_keys.hpp"

namespace isthmus::verbs {

class Gatherer {
public:
    /// `pool` takes the copy of a packet that the adapter cannot gather.
    explicit Gatherer(rte_mempool* pool) : pool_(pool) {}

    void open(const MemoryKeys& keys, unsigned most_segments) {
        keys_ = MemoryKeys::Cursor{keys};
        most_segments_ = most_segments;
    }

    /// The number of segments, or zero if not even a copy would do. `mbuf` may become that copy.
    int gather(rte_mbuf*& mbuf, ibv_sge* segments) {
        const int count = as_it_lies(mbuf, segments);
        return count != 0 ? count : flatten(mbuf, segments);
    }

private:
    int as_it_lies(const rte_mbuf* mbuf, ibv_sge* segments) {
        unsigned count = 0;
        for (; mbuf != nullptr; mbuf = mbuf->next) {
            const auto address = reinterpret_cast<std::uintptr_t>(data_of(mbuf));
            if (mbuf->data_len == 0) [[unlikely]] {
                continue;  // ConnectX takes a length of zero for 2 GiB
            }
            if (count == most_segments_ || !keys_.seek(address)) [[unlikely]] {
                return 0;
            }
            segments[count++] = {address, mbuf->data_len, keys_.key()};
        }
        return static_cast<int>(count);
    }

    [[gnu::cold, gnu::noinline]] int flatten(rte_mbuf*& mbuf, ibv_sge* segments) {
        OwnedMbuf copy{rte_pktmbuf_copy(mbuf, pool_, 0, UINT32_MAX)};
        const int count = copy ? as_it_lies(copy.get(), segments) : 0;
        if (count != 0) {
            rte_pktmbuf_free(std::exchange(mbuf, copy.release()));
        }
        return count;
    }

    rte_mempool* pool_;
    MemoryKeys::Cursor keys_;
    unsigned most_segments_ = 0;
};

}  // namespace isthmus::verbs
