#pragma once

#include "lib/base/result.hpp"

namespace isthmus {

/// Sends one request to a running gateway, and waits for the answer.
Result<std::string> ask_gateway(const std::string& instance, const std::string& request);

}  // namespace isthmus
