#pragma once

#include "control/config/adapter_probe.hpp"

namespace isthmus {

/// Asks this machine, for a configuration that is to run on it.
std::optional<config::AdapterFacts> probe_adapter(const AdapterName& name);

}  // namespace isthmus
