#include "dataplane/dpdk/mbuf.hpp"

#include <algorithm>
#include <utility>

namespace isthmus {

bool add_first_segment(rte_mbuf*& mbuf, rte_mempool* spare) {
    rte_mbuf* const first = rte_pktmbuf_alloc(spare);
    if (first == nullptr) {
        return false;
    }
    first->next = mbuf;
    first->nb_segs = mbuf->nb_segs + 1;
    first->pkt_len = mbuf->pkt_len;
    mbuf = first;
    return true;
}

rte_mbuf* add_last_segment(rte_mbuf* mbuf, rte_mempool* spare) {
    rte_mbuf* const last = rte_pktmbuf_alloc(spare);
    if (last != nullptr) {
        rte_pktmbuf_lastseg(mbuf)->next = last;
        ++mbuf->nb_segs;
    }
    return last;
}

void truncate_chain(rte_mbuf* mbuf, std::size_t size) {
    mbuf->pkt_len = size;
    mbuf->nb_segs = 1;
    rte_mbuf* last = mbuf;
    for (; size > last->data_len; last = last->next) {
        size -= last->data_len;
        ++mbuf->nb_segs;
    }
    last->data_len = size;
    for (rte_mbuf* rest = std::exchange(last->next, nullptr); rest != nullptr;) {
        rte_pktmbuf_free_seg(std::exchange(rest, rest->next));
    }
}

OwnedMbuf copy_to_mbuf(Bytes bytes, rte_mempool* pool) {
    OwnedMbuf mbuf{rte_pktmbuf_alloc(pool)};
    const std::size_t segment_size = rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM;
    while (mbuf && !bytes.empty()) {
        const Bytes piece = bytes.first(std::min(bytes.size(), segment_size));
        rte_mbuf* const last = reserve_tailroom(mbuf.get(), piece.size(), pool);
        if (last == nullptr) {
            return nullptr;
        }
        std::ranges::copy(piece, put(mbuf.get(), last, piece.size()));
        bytes = bytes.subspan(piece.size());
    }
    return mbuf;
}

std::vector<std::uint8_t> copy_from_mbuf(const rte_mbuf* mbuf) {
    std::vector<std::uint8_t> bytes;
    bytes.reserve(mbuf->pkt_len);
    for (const rte_mbuf* segment = mbuf; segment != nullptr; segment = segment->next) {
        bytes.insert(bytes.end(), data_of(segment), data_of(segment) + segment->data_len);
    }
    return bytes;
}

}  // namespace isthmus
