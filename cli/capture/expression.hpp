#pragma once

#include "lib/capture/filter.hpp"
#include "lib/capture/record.hpp"

namespace isthmus::capture {

/// Compiles one of tcpdump's expressions. Host names are looked up, so this is the command's job and not the gateway's.
Result<Filter> compile(const std::string& expression, DataLink link_type);

}  // namespace isthmus::capture
