#pragma once

#include "control/management/reply.hpp"
#include "control/management/topics.hpp"

namespace isthmus {

class CaptureService;

/// `describe` gives a source's link type, for which the command compiles its filter. `start` is answered with the
/// memory of the rings enclosed, and its connection stays open for as long as the capture runs.
void answer_capture(CaptureService& service, std::size_t workers, const Row& request, const Reply& reply);

}  // namespace isthmus
