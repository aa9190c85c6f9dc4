// Parts of the topics' rows that other answers have too.
#pragma once

#include "control/ip/routes.hpp"
#include "control/management/topics.hpp"

namespace isthmus {

/// An MTU of 0 is not known yet.
inline Row mtu_or_null(std::size_t mtu) {
    return mtu == 0 ? Row() : Row(mtu);
}

/// The name of a GID entry on the interface's port.
Row gid_name(const Gateway& gateway, const Interface& interface, GidIndex entry);
/// Of a route in a configured VRF.
Row describe_route(const Gateway& gateway, const Routes::Key& key, const Routes::Route& route);

}  // namespace isthmus
