// Precompiled in the sanitized build. Each source still includes what it needs.
#include <algorithm>

#include "control/log.hpp"
#include "control/network.hpp"
