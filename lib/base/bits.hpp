// Addresses as numbers.
#pragma once

#include <isthmus/wire.hpp>

namespace isthmus {

__extension__ using Uint128 = unsigned __int128;

/// Reads unaligned bytes in host order.
template <class T>
T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
void store(void* to, const T& value) {
    std::memcpy(to, &value, sizeof value);
}

inline Uint128 to_number(const std::array<std::uint8_t, 16>& bytes) {
    return Uint128{load<Be64>(bytes.data()).value()} << 64 | load<Be64>(bytes.data() + 8).value();
}

inline std::array<std::uint8_t, 16> to_bytes(Uint128 number) {
    const std::array halves{Be64{static_cast<std::uint64_t>(number >> 64)}, Be64{static_cast<std::uint64_t>(number)}};
    return std::bit_cast<std::array<std::uint8_t, 16>>(halves);
}

/// A number whose `count` highest bits are set.
template <class T>
constexpr T leading_ones(unsigned count) {
    return count == 0 ? T{0} : static_cast<T>(~T{0} << (8 * sizeof(T) - count));
}

}  // namespace isthmus
