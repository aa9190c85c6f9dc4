// The proxy in `show` and in the metrics. Its hosts are listed with the routes.
#pragma once

#include "control/management/topics.hpp"
#include "control/metrics/families.hpp"

namespace isthmus {

void list_neighbor_proxy(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
std::span<const MetricFamily> neighbor_proxy_families();

}  // namespace isthmus
