// Failover on the management socket: `show failover` and `drain`. The field names are promises.
#pragma once

#include "control/management/reply.hpp"
#include "control/management/topics.hpp"

namespace isthmus {

void list_failover(const Gateway& gateway, const RowSink& emit);
/// Its answer has the rows of `show failover`.
void answer_drain(Gateway& gateway, const Row& request, const Reply& reply);

}  // namespace isthmus
