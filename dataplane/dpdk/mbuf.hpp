// Growing and shrinking packets that may be chains, and whose data may be shared with other packets.
#pragma once

#include <rte_mbuf.h>

#include <memory>
#include <vector>

#include <isthmus/types.hpp>

namespace isthmus {

struct FreeMbuf {
    void operator()(rte_mbuf* mbuf) const { rte_pktmbuf_free(mbuf); }
};
/// For the control thread. Workers pass bare pointers, and end each packet by sending or dropping it.
using OwnedMbuf = std::unique_ptr<rte_mbuf, FreeMbuf>;

template <class T = std::uint8_t>
T* data_of(const rte_mbuf* mbuf) {
    T* const data = rte_pktmbuf_mtod(mbuf, T*);
    if (data == nullptr) {
        __builtin_unreachable();  // spares every header_at() a test
    }
    return data;
}

/// The first segment, where all headers are.
inline Bytes head_of(const rte_mbuf* mbuf) {
    return {data_of(mbuf), mbuf->data_len};
}

/// Another worker gives up its reference with a release, after its last load. Our stores depend on this test, and no
/// CPU makes a store visible before the branch that leads to it, so a relaxed load is enough.
inline bool is_writable(const rte_mbuf* segment) {
    return RTE_MBUF_DIRECT(segment) && rte_mbuf_refcnt_read(segment) == 1;
}

/// Whether the device has verified it. Flags outside `trusted_flags` count as clear.
inline bool has_good_ip_checksum(const rte_mbuf* mbuf, std::uint64_t trusted_flags) {
    return (mbuf->ol_flags & trusted_flags) == RTE_MBUF_F_RX_IP_CKSUM_GOOD;
}

/// Takes off `size` bytes, which are all in the first segment.
inline void pull(rte_mbuf* mbuf, std::size_t size) {
    mbuf->data_off += size;
    mbuf->data_len -= size;
    mbuf->pkt_len -= size;
}

/// Takes `size` bytes of headroom into the packet.
inline std::uint8_t* push(rte_mbuf* mbuf, std::size_t size) {
    std::uint8_t* const head = data_of(mbuf) - size;
    mbuf->data_off -= size;
    mbuf->data_len += size;
    mbuf->pkt_len += size;
    return head;
}

bool add_first_segment(rte_mbuf*& mbuf, rte_mempool* spare);
rte_mbuf* add_last_segment(rte_mbuf* mbuf, rte_mempool* spare);
void truncate_chain(rte_mbuf* mbuf, std::size_t size);

/// Makes sure of `size` bytes of headroom that no other packet shares. False if that needs a buffer and none is free.
inline bool reserve_headroom(rte_mbuf*& mbuf, std::size_t size, rte_mempool* spare) {
    if (is_writable(mbuf) && mbuf->data_off >= size) [[likely]] {
        return true;
    }
    rte_mbuf* longer = mbuf;  // or the caller's pointer could not stay in a register
    const bool added = add_first_segment(longer, spare);
    mbuf = longer;
    return added;
}

/// The same at the end. Returns the last segment, or null.
inline rte_mbuf* reserve_tailroom(rte_mbuf* mbuf, std::size_t size, rte_mempool* spare) {
    rte_mbuf* const last = mbuf->nb_segs == 1 ? mbuf : rte_pktmbuf_lastseg(mbuf);
    return is_writable(last) && rte_pktmbuf_tailroom(last) >= size ? last : add_last_segment(mbuf, spare);
}

/// Whether it is one buffer, its own, which needs neither of the two above.
inline bool is_single_with_room(const rte_mbuf* mbuf, std::size_t headroom, std::size_t tailroom) {
    return mbuf->nb_segs == 1 && is_writable(mbuf) && mbuf->data_off >= headroom &&
           std::size_t{mbuf->data_off} + mbuf->data_len + tailroom <= mbuf->buf_len;
}

/// Takes `size` bytes of the last segment's tailroom into the packet.
inline std::uint8_t* put(rte_mbuf* mbuf, rte_mbuf* last, std::size_t size) {
    std::uint8_t* const tail = data_of(last) + last->data_len;
    last->data_len += size;
    mbuf->pkt_len += size;
    return tail;
}

/// Keeps the first `size` bytes.
inline void truncate(rte_mbuf* mbuf, std::size_t size) {
    if (mbuf->nb_segs == 1) [[likely]] {
        mbuf->data_len = size;
        mbuf->pkt_len = size;
    } else {
        truncate_chain(mbuf, size);
    }
}

/// Null if the pool runs out.
OwnedMbuf copy_to_mbuf(Bytes bytes, rte_mempool* pool);
std::vector<std::uint8_t> copy_from_mbuf(const rte_mbuf* mbuf);

}  // namespace isthmus
