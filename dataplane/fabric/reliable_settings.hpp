#pragma once

#include <vector>

#include "lib/rc/faults.hpp"

namespace isthmus {

/// What a fabric port sets aside for reliable connections.
struct ReliableSettings {
    /// Buffers that one worker's connections may keep: unacknowledged, and as parts of arriving messages.
    static constexpr unsigned queued_buffers = 2048;
    static constexpr unsigned arriving_buffers = 2048;
    /// For those that come and go besides IPoIB's, or are being torn down.
    static constexpr std::size_t spare_pairs = 1024;

    std::size_t ipoib_pairs = 0;  // zero if no interface is in connected mode
    rc::Faults faults;

    std::size_t most_pairs() const { return ipoib_pairs + spare_pairs; }
    /// Each needs rings from every other worker, which the control thread's few connections are not worth.
    std::vector<std::size_t> owners_among(const std::vector<std::size_t>& workers) const {
        return ipoib_pairs != 0 ? workers : std::vector{workers.front()};
    }
};

}  // namespace isthmus
