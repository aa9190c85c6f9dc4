#pragma once

#include "cli/doctor/machine.hpp"

namespace isthmus::checkup {

/// A commented configuration to start from, as YAML. It is valid whatever the machine has or lacks.
std::string suggest(const Machine& machine);

}  // namespace isthmus::checkup
