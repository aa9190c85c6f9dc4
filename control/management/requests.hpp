#pragma once

#include <functional>
#include <string>
#include <vector>

namespace isthmus {

class Gateway;

std::vector<std::string> show_topics();

using Reply = std::function<void(std::string)>;

/// Both are JSON: see docs/commands.md. What fails is answered with {"error": cause}.
void answer_request(Gateway& gateway, std::string_view request, const Reply& reply);

}  // namespace isthmus
