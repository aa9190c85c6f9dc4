#include "lib/ib/port_info.hpp"

namespace isthmus {

std::optional<Pkey> PortInfo::find_pkey(Pkey wanted) const {
    std::optional<Pkey> found;
    for (const Pkey pkey : pkeys) {
        if (pkey.is_valid() && pkey.partition() == wanted.partition()) {
            found = std::max(found.value_or(pkey), pkey);
        }
    }
    return found;
}

std::optional<std::uint16_t> PortInfo::find_pkey_index(Pkey wanted) const {
    const auto key = find_pkey(wanted);
    return key ? std::optional<std::uint16_t>{std::ranges::find(pkeys, *key) - pkeys.begin()} : std::nullopt;
}

std::string to_string(PortState state) {
    constexpr std::array names{"down", "init", "armed", "active"};
    return names.at(static_cast<std::size_t>(state) - 1);
}

}  // namespace isthmus
