// Router advertisements in `isthmus show` and in the metrics.
#pragma once

#include "control/management/topics.hpp"
#include "control/metrics/families.hpp"

namespace isthmus {

void list_router_advertisements(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
std::span<const MetricFamily> router_advertisement_families();

}  // namespace isthmus
