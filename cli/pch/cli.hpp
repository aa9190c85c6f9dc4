// Precompiled in the sanitized build. Each source still includes what it needs.
#include <algorithm>

#include "cli/answers.hpp"
#include "control/config/config.hpp"
#include "lib/base/format.hpp"
