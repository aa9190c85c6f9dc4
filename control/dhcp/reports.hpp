// The DHCP relay in `isthmus show` and in the metrics.
#pragma once

#include "control/management/topics.hpp"
#include "control/metrics/families.hpp"

namespace isthmus {

void list_dhcp_relays(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
std::span<const MetricFamily> dhcp_relay_families();

}  // namespace isthmus
