#include "lib/ib/crc32.hpp"

#include <isa-l/crc.h>

#include <algorithm>

namespace isthmus {
namespace {

const auto fastest = crc_kernels().front().sum;

}  // namespace

// ISA-L has its own choice of kernels, for Arm too, down to a plain table.
void sum_with_isal(std::span<CrcJob> jobs) {
    for (CrcJob& job : jobs) {
        CrcMask head = *job.mask;
        const std::size_t size = std::min<std::size_t>(job.size, head.size());
        for (std::size_t i = 0; i < size; ++i) {
            head[i] |= job.data[i];
        }
        const std::uint32_t crc = crc32_gzip_refl(~job.state, head.data(), size);
        job.state = ~(size == job.size ? crc : crc32_gzip_refl(crc, job.data + size, job.size - size));
    }
}

std::vector<CrcKernel> crc_kernels() {
    std::vector<CrcKernel> kernels = folding_kernels();
    kernels.push_back({"isa-l", sum_with_isal});
    return kernels;
}

void crc32(std::span<CrcJob> jobs) {
    // The choice is not made yet if this is called from another file's static initialiser.
    (fastest != nullptr ? fastest : sum_with_isal)(jobs);
}

std::uint32_t crc32(std::uint32_t state, Bytes data, const CrcMask& mask) {
    CrcJob job{data.data(), &mask, static_cast<std::uint32_t>(data.size()), state};
    crc32(std::span{&job, 1});
    return job.state;
}

}  // namespace isthmus
