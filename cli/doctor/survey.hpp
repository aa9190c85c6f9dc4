// The only part of the doctor that touches the machine. It needs no privilege, changes nothing and sends nothing.
#pragma once

#include "cli/doctor/examination.hpp"

namespace isthmus::checkup {

Machine survey_machine();
/// The result points to the configuration.
Plan survey_plan(const config::Config& config);

}  // namespace isthmus::checkup
