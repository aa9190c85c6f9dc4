// What the ICRC leaves out in each framing: the fields that may change in flight.
#pragma once

#include <initializer_list>

#include <isthmus/icrc.hpp>
#include <isthmus/wire.hpp>

#include "lib/ib/crc32.hpp"

namespace isthmus {

constexpr CrcMask mask_of(std::uint8_t first_byte, std::initializer_list<std::size_t> whole_bytes) {
    CrcMask mask{first_byte};
    for (const std::size_t offset : whole_bytes) {
        mask.at(offset) = 0xff;
    }
    return mask;
}

/// By NetworkType. The last offset of each is the BTH's congestion byte.
alignas(64) inline constexpr std::array icrc_masks{
    mask_of(0xf0, {12}),                      // virtual lane
    mask_of(0x0f, {1, 2, 3, 7, 44}),          // class, flow label, hop limit
    mask_of(0, {1, 8, 10, 11, 26, 27, 32}),   // TOS, TTL, both checksums
    mask_of(0x0f, {1, 2, 3, 7, 46, 47, 52}),  // class, flow label, hop limit, UDP checksum
};

inline const CrcMask& icrc_mask(NetworkType type) {
    return icrc_masks[static_cast<std::size_t>(type)];
}

/// Every packet with a network header is summed as if eight 0xff bytes stood in place of an LRH.
inline constexpr std::uint32_t state_after_lrh = 0xdebb20e3;

/// Sets `job` to sum `head`, which begins with a GRH or an IP header without options.
inline void prepare_icrc(CrcJob& job, NetworkType type, Bytes head) {
    job.data = head.data();
    job.mask = &icrc_mask(type);
    job.size = head.size();
    job.state = state_after_lrh;
}

/// Of a job that is done.
inline Icrc icrc_after(const CrcJob& job) {
    return Icrc{job.state};
}

}  // namespace isthmus
