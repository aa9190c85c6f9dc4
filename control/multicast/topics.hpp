// What `show` says about multicast forwarding. The field names are promises.
#pragma once

#include "control/management/topics.hpp"

namespace isthmus {

void list_multicast_routes(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
void list_multicast_queriers(const Gateway& gateway, const RowSink& emit, Cursor& cursor);

}  // namespace isthmus
