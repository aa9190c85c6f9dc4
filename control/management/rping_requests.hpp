// The gateway's half of `isthmus rping`. A run outlasts a request, so the command starts it, watches it and stops it.
#pragma once

#include "control/management/topics.hpp"
#include "lib/base/result.hpp"
#include "lib/rping/distribution.hpp"

namespace isthmus {

class RpingService;

/// In microseconds. Null without a sample.
Row describe_times(const rping::Distribution& times);

/// See docs/rping.md. The field names of the answers are promises.
Result<Row> answer_rping(RpingService& service, const Row& request);

}  // namespace isthmus
