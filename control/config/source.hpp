// From a path to UTF-8 text, whichever editor saved it.
#pragma once

#include "control/config/report.hpp"
#include "lib/base/result.hpp"

namespace isthmus::config {

inline constexpr std::size_t max_file_size = 64 << 20;

/// Stops soon after max_file_size, so that an endless pipe ends too.
Result<std::string> read_file(const std::string& path);

/// UTF-8 with no byte order mark, and with lines that end in LF. Refuses what is too large or is not text.
std::optional<std::string> decode_text(std::string_view bytes, Report& report);

}  // namespace isthmus::config
