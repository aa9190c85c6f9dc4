#include "lib/ib/vcrc.hpp"

namespace isthmus {
namespace {

constexpr std::uint16_t reflected_polynomial = 0xd008;  // x^16 + x^12 + x^3 + x + 1

constexpr auto remainders = [] {
    std::array<std::uint16_t, 256> table{};
    for (unsigned byte = 0; byte < table.size(); ++byte) {
        std::uint16_t remainder = byte;
        for (int bit = 0; bit < 8; ++bit) {
            remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? reflected_polynomial : 0);
        }
        table[byte] = remainder;
    }
    return table;
}();

}  // namespace

std::array<std::uint8_t, vcrc_size> vcrc_of(Bytes packet) {
    std::uint16_t state = 0xffff;
    for (const std::uint8_t byte : packet) {
        state = (state >> 8) ^ remainders[(state ^ byte) & 0xff];
    }
    const std::uint16_t crc = ~state;
    return {static_cast<std::uint8_t>(crc), static_cast<std::uint8_t>(crc >> 8)};
}

}  // namespace isthmus
