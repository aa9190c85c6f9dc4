// Takes the place of eventfd: thousands of gateways would have more of them than a process may open.
#pragma once

#include <chrono>
#include <vector>

namespace isthmus::simulation {

/// Those of the descriptors, real ones or doorbells, that can be read. It waits only for a doorbell.
std::vector<int> await_readable(const std::vector<int>& descriptors, std::chrono::milliseconds patience);

}  // namespace isthmus::simulation
