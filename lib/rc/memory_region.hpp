#pragma once

#include <vector>

#include <isthmus/types.hpp>

namespace isthmus::rc {

/// Memory that the peer of one connection may read or write. Its size never changes while the connection lasts.
struct MemoryRegion {
    std::uint64_t address = 0;  // as the peer names it
    std::uint32_t key = 0;
    bool is_readable = false;
    bool is_writable = false;
    std::vector<std::uint8_t> bytes;
};

}  // namespace isthmus::rc
