// All that the doctor has to say, as JSON. docs/doctor.md promises these fields.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/doctor/examination.hpp"

namespace isthmus::checkup {

nlohmann::ordered_json report(const Machine& machine, const std::vector<Finding>& findings);

}  // namespace isthmus::checkup
