#pragma once

#include "control/metrics/families.hpp"

namespace isthmus {

std::span<const MetricFamily> failover_families();

}  // namespace isthmus
