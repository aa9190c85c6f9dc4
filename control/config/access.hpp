#pragma once

#include "lib/access/access_list.hpp"

namespace isthmus::config {

/// In all interfaces together. Each rule has samples in a scrape.
inline constexpr std::size_t max_access_rules = 16384;

struct Access : AccessList {};

}  // namespace isthmus::config
