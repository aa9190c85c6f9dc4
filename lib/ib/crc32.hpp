// Ethernet's CRC-32. These functions work on the bare register: the caller inverts the seed and the result.
#pragma once

#include <string_view>
#include <vector>

#include <isthmus/types.hpp>

namespace isthmus {

/// Bits that count as ones, whatever the data says, in its first 64 bytes.
using CrcMask = std::array<std::uint8_t, 64>;
inline constexpr CrcMask no_mask{};

struct CrcJob {
    const std::uint8_t* data = nullptr;
    const CrcMask* mask = nullptr;
    std::uint32_t size = 0;
    std::uint32_t state = 0;  // before the data, and when the job is done, after it
};

struct CrcKernel {
    std::string_view name;
    void (*sum)(std::span<CrcJob> jobs);
};

/// Those that this CPU can run, the fastest first. The last is portable.
std::vector<CrcKernel> crc_kernels();
/// Ours, by carry-less multiplication. They apply the mask in registers, which no library does.
std::vector<CrcKernel> folding_kernels();

/// ISA-L's, which also takes the jobs that are too short to fold.
void sum_with_isal(std::span<CrcJob> jobs);

void crc32(std::span<CrcJob> jobs);
std::uint32_t crc32(std::uint32_t state, Bytes data, const CrcMask& mask = no_mask);

}  // namespace isthmus
