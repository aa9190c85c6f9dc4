// Precompiled in the sanitized build. Each source still includes what it needs.
#include "tests/unit/config/support.hpp"
