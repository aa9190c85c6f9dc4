// Precompiled in the sanitized build. Each source still includes what it needs.
#include <algorithm>

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/base/format.hpp"
