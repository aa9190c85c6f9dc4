#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <isthmus/types.hpp>

namespace isthmus {

/// Lower-case hexadecimal bytes joined by colons.
std::string to_colon_hex(Bytes bytes);

/// Reads bytes joined by colons or by hyphens, in either letter case.
std::optional<std::vector<std::uint8_t>> parse_colon_hex(std::string_view text);

/// Spells out control characters, so that foreign text stays on its line and cannot drive a terminal.
std::string printable(std::string_view text);
/// Printable and cut to a length that suits a message.
std::string excerpt(std::string_view text);
/// The excerpt, in quotes.
std::string quote(std::string_view text);

}  // namespace isthmus
