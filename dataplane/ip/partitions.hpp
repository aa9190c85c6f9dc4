// A router joins partitions, so it forwards from an IPoIB interface to an IPoIB interface only where it was told to.
#pragma once

#include <algorithm>

#include "dataplane/tables/tables.hpp"

namespace isthmus {

/// For two interfaces that are known to be IPoIB.
inline bool is_open_to(const InterfaceState& ingress, const InterfaceId& egress) {
    return std::ranges::count(ingress.open_to, egress) != 0;
}

/// For any two, or the same one twice.
inline bool partitions_allow(const Tables& tables, InterfaceId from, InterfaceId to) {
    const InterfaceState& ingress = tables.interface(from);
    return !ingress.is_ipoib || !tables.interface(to).is_ipoib || is_open_to(ingress, to);
}

}  // namespace isthmus
