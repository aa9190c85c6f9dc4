#pragma once

#include <string>
#include <vector>

namespace isthmus {

class Gateway;

std::vector<std::string> show_topics();

/// Answers {"show": TOPIC} with {TOPIC: [row, ...]}, and anything else with {"error": cause}.
std::string answer_request(const Gateway& gateway, std::string_view request);

}  // namespace isthmus
