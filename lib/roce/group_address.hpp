#pragma once

#include "lib/net/address.hpp"

namespace isthmus {

/// 239.192.0.0/14, the organisation-local scope of RFC 2365.
Prefix default_group_range();

/// The destination GID that an MGID has on the wire. Only RoCEv2/IPv4 needs another: a group from `range`.
Gid group_address(const Gid& mgid, NetworkType type, const Prefix& range);

}  // namespace isthmus
