// How InfiniBand's management writes MTUs and rates, and which LIDs and QPNs are what.
#pragma once

#include <algorithm>
#include <bit>

#include <isthmus/types.hpp>

namespace isthmus {

/// Zero for a code that names none.
constexpr std::uint16_t mtu_of_code(unsigned code) {
    return code >= 1 && code <= 5 ? 128 << code : 0;
}

/// For an MTU that has one.
constexpr std::uint8_t code_of_mtu(std::uint16_t mtu) {
    return static_cast<std::uint8_t>(std::countr_zero(mtu) - 7);
}
static_assert(code_of_mtu(mtu_of_code(1)) == 1 && code_of_mtu(mtu_of_code(5)) == 5);

/// The codes are not in the order of speed.
struct Rate {
    static constexpr std::array<double, 25> by_code{0,   0,   2.5, 10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                                    112, 168, 25,  100, 200, 300, 28, 50, 400, 600, 800, 1200};

    std::uint8_t code = 0;

    /// Code zero for a speed that has none.
    static constexpr Rate of(double gigabits) {
        const std::size_t code = std::ranges::find(by_code, gigabits) - by_code.begin();
        return {static_cast<std::uint8_t>(code < by_code.size() ? code : 0)};
    }
    /// Zero for a code that we do not know.
    constexpr double gigabits() const { return code < by_code.size() ? by_code[code] : 0; }
    bool operator==(const Rate&) const = default;
};

constexpr bool is_unicast(Lid lid) {
    return lid.value != 0 && lid.value < 0xc000;
}

/// The last LID is the permissive one, for directed routes.
constexpr bool is_multicast(Lid lid) {
    return lid.value >= 0xc000 && lid.value != 0xffff;
}

/// Whether an interface or a connection can have it: it is not for management, or for groups.
constexpr bool is_ordinary(Qpn qpn) {
    return qpn > general_services_qpn && qpn < multicast_qpn;
}

}  // namespace isthmus
