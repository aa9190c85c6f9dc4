#pragma once

#include <string>

namespace isthmus::kernel {

/// Removes the socket at `path` if the process that made it has gone. Anything else there stays.
void remove_dead_socket(const std::string& path);

}  // namespace isthmus::kernel
