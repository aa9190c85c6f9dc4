#pragma once

#include "control/config/config.hpp"
#include "control/reload/report.hpp"

namespace isthmus {

/// What a reload does to the multicast routes and proxies.
void list_multicast_changes(const config::Config& running, const config::Config& next, ReloadReport& report);

}  // namespace isthmus
