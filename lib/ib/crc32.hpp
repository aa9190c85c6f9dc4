// Ethernet's CRC-32. These functions work on the bare register: the caller inverts the seed and the result.
#pragma once

#include <isthmus/types.hpp>

namespace isthmus {

/// Bits that count as ones, whatever the data says, in its first 64 bytes.
using CrcMask = std::array<std::uint8_t, 64>;

std::uint32_t crc32(std::uint32_t state, Bytes data);
std::uint32_t crc32_masked(std::uint32_t state, Bytes data, const CrcMask& mask);

}  // namespace isthmus
