#pragma once

#include <algorithm>

#include <isthmus/wire.hpp>

namespace isthmus::decoder {

/// A stretch of a frame, of which a capture may have kept only the beginning.
struct Captured {
    Bytes bytes;
    std::size_t wire_size = 0;  // at least bytes.size()

    Captured after(std::size_t count) const {
        return {bytes.subspan(std::min(count, bytes.size())), wire_size - std::min(count, wire_size)};
    }
    Captured first(std::size_t count) const {
        return {bytes.first(std::min(count, bytes.size())), std::min(count, wire_size)};
    }
    bool is_whole() const { return bytes.size() == wire_size; }
};

}  // namespace isthmus::decoder
