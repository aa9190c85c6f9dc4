#pragma once

#include <optional>

#include "lib/rc/parameters.hpp"

namespace isthmus {

/// What only the data path knows about a connection. Each comes at most once, and is never lost.
struct ConnectionNews {
    Qpn qpn;
    std::optional<rc::Failure> failure;  // none: the peer's first request has arrived
};

}  // namespace isthmus
