#pragma once

#include "cli/decode/transport.hpp"

namespace isthmus::decoder {

/// One line for a person to read, without its line feed.
std::string to_text(const Packet& packet);

}  // namespace isthmus::decoder
