#pragma once

#include "control/metrics/families.hpp"

namespace isthmus {

std::span<const MetricFamily> multicast_families();

}  // namespace isthmus
