#include "lib/roce/group_address.hpp"

#include "lib/ib/crc32.hpp"

namespace isthmus {

Prefix default_group_range() {
    return {IpAddress::from_ipv4(0xefc00000), 14};
}

Gid group_address(const Gid& mgid, NetworkType type, const Prefix& range) {
    if (type != NetworkType::roce_v2_ipv4) {
        return mgid;
    }
    const std::uint32_t offset = ~crc32(0xffffffff, mgid.bytes) & ~leading_ones<std::uint32_t>(range.length);
    return IpAddress::from_ipv4(range.network().address.ipv4().value() + offset).gid();
}

}  // namespace isthmus
