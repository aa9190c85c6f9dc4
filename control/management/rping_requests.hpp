// The gateway's half of `isthmus rping`. A run outlasts a request, so the command starts it, watches it and stops it.
#pragma once

#include "control/management/topics.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

class RpingService;

/// See docs/rping.md. The field names of the answers are promises.
Result<Row> answer_rping(RpingService& service, const Row& request);

}  // namespace isthmus
