// Precompiled in the sanitized build. Each source still includes what it needs.
#include <gmock/gmock.h>

#include "tests/unit/lib/support.hpp"
