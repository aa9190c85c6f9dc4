#pragma once

#include <isthmus/icrc.hpp>

#include "dataplane/dpdk/mbuf.hpp"
#include "lib/ib/header_template.hpp"

namespace isthmus {

/// Of a packet, chained or not, from `offset` to its end.
inline Icrc icrc_of(NetworkType network, const rte_mbuf* mbuf, std::size_t offset = 0) {
    Icrc icrc{network, head_of(mbuf).subspan(offset)};
    while ((mbuf = mbuf->next) != nullptr) {
        icrc.add(head_of(mbuf));
    }
    return icrc;
}

/// Appends the ICRC to a frame whose last segment has room for it.
inline void seal(rte_mbuf* frame, rte_mbuf* last, const HeaderTemplate& headers) {
    const Icrc icrc = icrc_of(headers.network_type(), frame, headers.link_header_size());
    store(put(frame, last, icrc_size), icrc.trailer());
}

}  // namespace isthmus
