#pragma once

#include <optional>
#include <string>

#include "control/config/adapter_probe.hpp"
#include "control/config/config.hpp"

namespace isthmus::cli {

/// Prints every error and warning to stderr, in file order and in the form that editors jump to.
std::optional<config::Config> load_config(const std::string& file, const config::AdapterProbe& probe = {});

}  // namespace isthmus::cli
