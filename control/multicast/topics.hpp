// What `show` says about multicast forwarding. The field names are promises.
#pragma once

#include "control/management/topics.hpp"
#include "control/multicast/multicast_forwarder.hpp"

namespace isthmus {

const std::map<InterfaceId, MulticastForwarder::Part>& multicast_parts(const Gateway& gateway);
void list_multicast_routes(const Gateway& gateway, const RowSink& emit, Cursor& cursor);
void list_multicast_queriers(const Gateway& gateway, const RowSink& emit, Cursor& cursor);

}  // namespace isthmus
