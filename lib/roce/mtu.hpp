#pragma once

#include <cstdint>

namespace isthmus {

/// What Linux sets aside for RoCE's headers and ICRC. The same figure gives the same MTU as an adapter's port.
inline constexpr unsigned roce_overhead = 96;

inline constexpr std::uint16_t smallest_ib_mtu = 256;
inline constexpr std::uint16_t largest_ib_mtu = 4096;

/// The largest InfiniBand MTU that fits an Ethernet MTU, or 0 if none does.
constexpr std::uint16_t ib_mtu_within(unsigned ethernet_mtu) {
    for (std::uint16_t mtu = largest_ib_mtu; mtu >= smallest_ib_mtu; mtu /= 2) {
        if (mtu + roce_overhead <= ethernet_mtu) {
            return mtu;
        }
    }
    return 0;
}

}  // namespace isthmus
