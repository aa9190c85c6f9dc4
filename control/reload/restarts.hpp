// What a running gateway cannot change: whatever DPDK, the workers, the devices and the pools were set up by.
#pragma once

#include "control/port_sizing.hpp"

namespace isthmus {

/// Says what of `next` needs a restart. If nothing does, its ports are put into the running gateway's order.
std::vector<std::string> fit_to_running(config::Config& next, const config::Config& running,
                                        const std::vector<PortRoom>& rooms);

}  // namespace isthmus
