// Turns the few status codes of a subnet administrator into the cause and the remedy.
#pragma once

#include "lib/ib/port_info.hpp"
#include "lib/sa/messages.hpp"

namespace isthmus::sa {

Error explain(Status status);
Error explain_path(Status status, const PathQuery& query);
/// `group` is the answer to a query for the group itself.
Error explain_broadcast_join(Status status, const MemberRequest& request, const Mad& group, const PortInfo& port);

/// Fails if the group is more than the port can carry.
Result<> check_fit(const GroupRecord& group, const PortInfo& port);
Result<> check_active(const PortInfo& port);
Result<Pkey> check_partition(Pkey pkey, const PortInfo& port);

}  // namespace isthmus::sa
