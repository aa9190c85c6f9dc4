#pragma once

#include "dataplane/dpdk/mbuf.hpp"
#include "lib/net/ethernet.hpp"

namespace isthmus {

/// Some devices take the VLAN tag out although they were not asked to.
inline EthernetFrame parse_frame(const rte_mbuf* mbuf) {
    auto frame = parse_ethernet(head_of(mbuf));
    if ((mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0 && frame) [[unlikely]] {
        if (frame.header_size != sizeof(EthernetHeader)) {
            frame.type = EtherType::vlan;  // it had two
        }
        frame.vlan = VlanTag{.control = mbuf->vlan_tci}.id();
    }
    return frame;
}

}  // namespace isthmus
