#pragma once

#include <optional>
#include <string>

#include "control/config/config.hpp"

namespace isthmus::cli {

/// Prints every error and warning to stderr, in file order and in the form that editors jump to.
std::optional<config::Config> load_config(const std::string& file);

}  // namespace isthmus::cli
