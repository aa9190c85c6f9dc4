#include "lib/ipoib/mgid.hpp"

namespace isthmus {

Gid broadcast_mgid(Pkey pkey) {
    return mgid_for(limited_broadcast, pkey);
}

Gid mgid_for(const IpAddress& group, Pkey pkey) {
    // The scope is the link's, never the IP group's own.
    Gid mgid{{0xff, 0x12, static_cast<std::uint8_t>(group.is_ipv4() ? 0x40 : 0x60), 0x1b}};
    store(&mgid.bytes[4], Be16{pkey.as_full_member().value});
    if (!group.is_ipv4()) {
        std::memcpy(&mgid.bytes[6], &group.bytes[6], 10);
    } else if (group.is_limited_broadcast()) {
        store(&mgid.bytes[12], group.ipv4());
    } else {
        store(&mgid.bytes[12], Be32{group.ipv4().value() & 0x0fffffff});
    }
    return mgid;
}

}  // namespace isthmus
