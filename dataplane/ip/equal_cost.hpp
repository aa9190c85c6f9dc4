#pragma once

#include <cstddef>
#include <cstdint>

namespace isthmus {

/// Which of a route's next hops a flow takes. By the high bits of its hash: the low ones choose the underlay's path.
inline std::size_t hop_of_flow(std::uint32_t hash, std::size_t hops) {
    return std::uint64_t{hash} * hops >> 32;
}

}  // namespace isthmus
