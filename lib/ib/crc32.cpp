#include "lib/ib/crc32.hpp"

#include <isa-l/crc.h>

#include <algorithm>

namespace isthmus {

// ISA-L chooses carry-less multiplication at run time, and falls back to a table.
std::uint32_t crc32(std::uint32_t state, Bytes data) {
    return ~crc32_gzip_refl(~state, data.data(), data.size());
}

std::uint32_t crc32_masked(std::uint32_t state, Bytes data, const CrcMask& mask) {
    CrcMask head = mask;
    const std::size_t size = std::min(data.size(), head.size());
    for (std::size_t i = 0; i < size; ++i) {
        head[i] |= data[i];
    }
    return crc32(crc32(state, Bytes{head}.first(size)), data.subspan(size));
}

}  // namespace isthmus
