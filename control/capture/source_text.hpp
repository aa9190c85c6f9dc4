#pragma once

#include <string>

namespace isthmus {

/// What a capture is of, as the log and the capture's file say it. At most one of the names is given.
inline std::string capture_source_text(const std::string& port, const std::string& interface) {
    return !port.empty() ? "port " + port : !interface.empty() ? "interface " + interface : "all drops";
}

}  // namespace isthmus
