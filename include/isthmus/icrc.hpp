// The invariant CRC that ends every InfiniBand and RoCE packet.
#pragma once

#include <isthmus/types.hpp>

namespace isthmus {

/// Sums one packet, which may come in pieces.
class Icrc {
public:
    /// `head` starts at the LRH (InfiniBand), the GRH (RoCEv1) or the IP header (RoCEv2), and holds every header
    /// through the BTH. The fields that may change in flight are left out of the sum.
    Icrc(NetworkType type, Bytes head);
    /// Carries on from the bare CRC-32 register.
    explicit Icrc(std::uint32_t state) : state_(state) {}

    void add(Bytes more);

    /// The four bytes that follow what was added, in wire order.
    std::array<std::uint8_t, 4> trailer() const {
        const std::uint32_t crc = ~state_;
        return {static_cast<std::uint8_t>(crc), static_cast<std::uint8_t>(crc >> 8),
                static_cast<std::uint8_t>(crc >> 16), static_cast<std::uint8_t>(crc >> 24)};
    }

    /// Whether what was added ends with its own, correct ICRC.
    bool verifies() const { return state_ == 0xdebb20e3; }

private:
    std::uint32_t state_;
};

}  // namespace isthmus
