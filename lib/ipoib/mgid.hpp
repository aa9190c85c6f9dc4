#pragma once

#include "lib/net/address.hpp"

namespace isthmus {

inline constexpr Qkey default_ipoib_qkey{0x0b1b};

/// The group whose members make up an IPoIB link.
Gid broadcast_mgid(Pkey pkey);

inline Pkey pkey_in(const Gid& mgid) {
    return {load<Be16>(&mgid.bytes[4]).value()};
}

/// Whether it has the form that mgid_for() gives.
inline bool is_ipoib_mgid(const Gid& gid) {
    return gid.bytes[0] == 0xff && (gid.bytes[2] == 0x40 || gid.bytes[2] == 0x60) && gid.bytes[3] == 0x1b;
}

/// The group that carries an IP group, or the limited broadcast (RFC 4391 section 4).
Gid mgid_for(const IpAddress& group, Pkey pkey);

}  // namespace isthmus
