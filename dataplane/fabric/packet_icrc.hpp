#pragma once

#include <isthmus/icrc.hpp>

#include "dataplane/dpdk/mbuf.hpp"

namespace isthmus {

/// Sums a packet, chained or not, from `offset` to its end.
inline Icrc sum_packet(NetworkType network, const rte_mbuf* mbuf, std::size_t offset) {
    Icrc icrc{network, head_of(mbuf).subspan(offset)};
    for (std::size_t left = mbuf->nb_segs - 1; left != 0; --left) {
        mbuf = mbuf->next;
        icrc.add(head_of(mbuf));
    }
    return icrc;
}

}  // namespace isthmus
