#include "lib/ib/crc32.hpp"

#include <isa-l/crc.h>

#include <algorithm>

namespace isthmus {
namespace {

// ISA-L has its own choice of kernels, for Arm too, down to a plain table.
std::uint32_t sum_with_isal(std::uint32_t state, Bytes data, const CrcMask& mask) {
    CrcMask head = mask;
    const std::size_t size = std::min(data.size(), head.size());
    for (std::size_t i = 0; i < size; ++i) {
        head[i] |= data[i];
    }
    const std::uint32_t crc = crc32_gzip_refl(~state, head.data(), size);
    return ~(size == data.size() ? crc : crc32_gzip_refl(crc, &data[size], data.size() - size));
}

const auto fastest = crc_kernels().front().sum;

}  // namespace

std::vector<CrcKernel> crc_kernels() {
    std::vector<CrcKernel> kernels = folding_kernels();
    kernels.push_back({"isa-l", sum_with_isal});
    return kernels;
}

std::uint32_t crc32(std::uint32_t state, Bytes data, const CrcMask& mask) {
    // The choice is not made yet if this is called from another file's static initialiser.
    return (data.size() >= mask.size() && fastest != nullptr ? fastest : sum_with_isal)(state, data, mask);
}

}  // namespace isthmus
