#pragma once

#include "lib/base/time.hpp"

namespace isthmus {

/// With the defaults of RFC 3376 section 8.
struct QueryTiming {
    /// How often what must not be lost is sent.
    static constexpr unsigned robustness = 2;

    Duration interval = std::chrono::seconds{125};
    Duration response_time = std::chrono::seconds{10};
    Duration last_member_interval = std::chrono::seconds{1};

    bool operator==(const QueryTiming&) const = default;
};

}  // namespace isthmus
