#pragma once

#include <cstdint>

namespace isthmus {

/// Where a route comes from. Of two with one prefix and metric, the earlier type wins.
enum class RouteType : std::uint8_t {
    local,
    broadcast,
    virtual_address,
    shared,  // a subnet that lies on several interfaces
    connected,
    configured,
    learned,
    proxied,  // a host that has been found in such a subnet
};

}  // namespace isthmus
