// The requests of `isthmus ping` and `isthmus explain`. The field names of the answers are promises.
#pragma once

#include "control/management/queries.hpp"

namespace isthmus {

/// Sends one probe. Answers once, now or from the event loop.
void answer_ping(Gateway& gateway, const Row& request, const RowAnswer& answer);
Result<Row> answer_explain(const Gateway& gateway, const Row& request);

}  // namespace isthmus
