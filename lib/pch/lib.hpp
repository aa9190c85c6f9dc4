// Precompiled in the sanitized build. Each source still includes what it needs.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include <isthmus/gid_table.hpp>

#include "lib/base/result.hpp"
#include "lib/base/time.hpp"
#include "lib/net/ip_packet.hpp"
