#pragma once

#include "lib/base/bits.hpp"

namespace isthmus {

/// A good hash of words that have been XORed with random ones.
inline std::uint64_t folded_product(std::uint64_t first, std::uint64_t second) {
    const Uint128 product = Uint128{first} * second;
    return static_cast<std::uint64_t>(product >> 64) ^ static_cast<std::uint64_t>(product);
}

/// Every bit of the result depends on both words, for one multiplication. Not for secrets.
inline std::uint64_t mix(std::uint64_t first, std::uint64_t second) {
    return folded_product(first ^ 0x9e3779b97f4a7c15, second ^ 0xc2b2ae3d27d4eb4f);
}

inline std::uint64_t mix(const std::array<std::uint8_t, 16>& address, std::uint64_t more) {
    return mix(load<std::uint64_t>(address.data()) ^ more, load<std::uint64_t>(address.data() + 8));
}

}  // namespace isthmus
