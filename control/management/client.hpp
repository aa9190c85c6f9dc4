#pragma once

#include <chrono>

#include "dataplane/descriptor.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

inline constexpr std::chrono::seconds usual_patience{30};

/// Connects to a running gateway, and sends one request.
Result<Descriptor> send_request(const std::string& instance, const std::string& request,
                                std::chrono::seconds patience = usual_patience);
/// Sends one request to a running gateway, and waits for the answer.
Result<std::string> ask_gateway(const std::string& instance, const std::string& request, std::chrono::seconds patience);

}  // namespace isthmus
