// The variant CRC that follows the ICRC on a native InfiniBand link. Every hop computes it anew.
#pragma once

#include <isthmus/wire.hpp>

namespace isthmus {

/// Sums a packet from its LRH through its ICRC. It may come in pieces.
class Vcrc {
public:
    Vcrc& add(Bytes more);

    /// The two bytes that follow what was added, in wire order.
    std::array<std::uint8_t, vcrc_size> trailer() const {
        return {static_cast<std::uint8_t>(~state_), static_cast<std::uint8_t>(~state_ >> 8)};
    }

private:
    std::uint16_t state_ = 0xffff;
};

}  // namespace isthmus
