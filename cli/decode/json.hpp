#pragma once

#include "cli/decode/transport.hpp"

namespace isthmus::decoder {

/// One object, without a line feed, for a packet that has a BTH. docs/decode.md promises its fields.
std::string to_json_line(std::uint64_t frame_number, const Packet& packet);

}  // namespace isthmus::decoder
