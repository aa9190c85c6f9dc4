#pragma once

#include <isthmus/gid_table.hpp>

namespace isthmus {

/// What the headers in front of the BTH say, in any framing. Offsets and sizes count from where the ICRC begins.
struct NetworkHeader {
    Gid source;
    GidKey destination;
    NetworkType type{};
    std::uint8_t bth_offset = 0;
    Lid source_lid;                 // zero on RoCE
    std::uint32_t packet_size = 0;  // through the ICRC; a frame may be padded beyond it
};

}  // namespace isthmus
