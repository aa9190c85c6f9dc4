// Ethernet's CRC-32. These functions work on the bare register: the caller inverts the seed and the result.
#pragma once

#include <string_view>
#include <vector>

#include <isthmus/types.hpp>

namespace isthmus {

/// Bits that count as ones, whatever the data says, in its first 64 bytes.
using CrcMask = std::array<std::uint8_t, 64>;
inline constexpr CrcMask no_mask{};

struct CrcKernel {
    std::string_view name;
    /// `data` is at least as long as the mask.
    std::uint32_t (*sum)(std::uint32_t state, Bytes data, const CrcMask& mask);
};

/// Those that this CPU can run, the fastest first. The last is portable.
std::vector<CrcKernel> crc_kernels();
/// Ours, by carry-less multiplication. They apply the mask in registers, which no library does.
std::vector<CrcKernel> folding_kernels();

std::uint32_t crc32(std::uint32_t state, Bytes data, const CrcMask& mask = no_mask);

}  // namespace isthmus
