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

std::string to_string(PortState state) {
    constexpr std::array names{"down", "init", "armed", "active"};
    return names.at(static_cast<std::size_t>(state) - 1);
}

}  // namespace isthmus
