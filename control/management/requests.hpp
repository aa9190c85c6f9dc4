#pragma once

#include <string>
#include <vector>

#include "control/management/reply.hpp"

namespace isthmus {

class Gateway;

std::vector<std::string> show_topics();

/// Both are JSON: see docs/commands.md. What fails is answered with {"error": cause}.
void answer_request(Gateway& gateway, std::string_view request, const Reply& reply);

}  // namespace isthmus
