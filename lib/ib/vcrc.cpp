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

Vcrc& Vcrc::add(Bytes more) {
    for (const std::uint8_t byte : more) {
        state_ = (state_ >> 8) ^ remainders[(state_ ^ byte) & 0xff];
    }
    return *this;
}

}  // namespace isthmus
