#pragma once

#include "dataplane/descriptor.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

/// Connects to a running gateway, and sends one request.
Result<Descriptor> send_request(const std::string& instance, const std::string& request);
/// Sends one request to a running gateway, and waits for the answer.
Result<std::string> ask_gateway(const std::string& instance, const std::string& request);

}  // namespace isthmus
