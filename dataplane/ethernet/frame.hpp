#pragma once

#include "dataplane/dpdk/mbuf.hpp"
#include "lib/net/ethernet.hpp"

namespace isthmus {

/// A NIC leaves frames in the last-level cache at best.
inline void prefetch_data(std::span<rte_mbuf* const> frames) {
#pragma GCC unroll 4
    for (const rte_mbuf* mbuf : frames) {
        rte_prefetch0(data_of(mbuf));
    }
}

/// Whether it has an Ethernet header, and has had no tag.
inline bool is_untagged(const rte_mbuf* mbuf) {
    return mbuf->data_len >= sizeof(EthernetHeader) && (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) == 0 &&
           data_of<EthernetHeader>(mbuf)->ether_type != to_wire(EtherType::vlan);
}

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
