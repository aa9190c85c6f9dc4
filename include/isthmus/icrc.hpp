// The invariant CRC that ends every InfiniBand and RoCE packet.
#pragma once

#include <isthmus/types.hpp>

namespace isthmus {

struct CrcJob;

/// Sums one packet, which may come in pieces.
class Icrc {
public:
    /// `head` starts at the LRH (InfiniBand), the GRH (RoCEv1) or the IP header (RoCEv2), and holds every header
    /// through the BTH. The fields that may change in flight are left out of the sum.
    Icrc(NetworkType type, Bytes head);

    void add(Bytes more);

    /// The four bytes that follow what was added, in wire order.
    std::array<std::uint8_t, 4> trailer() const {
        const std::uint32_t crc = ~state_;
        return {static_cast<std::uint8_t>(crc), static_cast<std::uint8_t>(crc >> 8),
                static_cast<std::uint8_t>(crc >> 16), static_cast<std::uint8_t>(crc >> 24)};
    }

    /// Whether what was added ends with its own, correct ICRC.
    bool verifies() const { return state_ == residue; }

private:
    /// What any data leaves in the register, if its own CRC follows it.
    static constexpr std::uint32_t residue = 0xdebb20e3;

    friend Icrc icrc_after(const CrcJob& job);
    explicit Icrc(std::uint32_t state) : state_(state) {}

    std::uint32_t state_;
};

}  // namespace isthmus
