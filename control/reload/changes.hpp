#pragma once

#include "control/network.hpp"
#include "control/reload/report.hpp"

namespace isthmus {

/// Puts a plan into the terms of the configuration file. What only follows from a change is left out.
void list_changes(const config::Config& running, const config::Config& next, const Network& network,
                  const Network::Plan& plan, ReloadReport& report);

}  // namespace isthmus
