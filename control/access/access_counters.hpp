// The counters of the access lists, for `show access` and the metrics.
#pragma once

#include "control/management/topics.hpp"
#include "control/metrics/families.hpp"

namespace isthmus {

void list_access(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
std::span<const MetricFamily> access_families();

}  // namespace isthmus
