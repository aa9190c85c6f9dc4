#pragma once

#include "control/ipoib/subnet_administrator.hpp"
#include "lib/net/address.hpp"

namespace isthmus {

/// The hop limits are rdma_cm's, and the priority is the top of the DSCP, as switches map it by default.
inline AddressVector unresolved_address(GidIndex entry, RoceVersion version, const Gid& gid,
                                        std::uint8_t traffic_class) {
    return {.entry = entry,
            .gid = gid,
            .service_level = static_cast<std::uint8_t>(traffic_class >> 5),
            .traffic_class = traffic_class,
            .hop_limit = static_cast<std::uint8_t>(version == RoceVersion::v1 ? 1 : 64)};
}

/// The IP network under a RoCE port's GID entries: ours on a software port, and the kernel's on an adapter.
class Underlay {
public:
    using Answer = SubnetAdministrator::Answer<AddressVector>;

    virtual ~Underlay() = default;

    /// Keeps the holder's next hops resolved, and tells it when one changes.
    virtual void add_holder(PathHolder& holder, GidIndex index, const GidEntry& entry) = 0;
    virtual void remove_holder(const PathHolder& holder) = 0;
    /// Whether resolve() would answer at once for what lies behind this neighbour.
    virtual bool knows(const IpAddress& /*next_hop*/) const { return false; }
    /// Adds the way through the underlay to a unicast address that `entry` reaches. May answer before it returns.
    virtual void resolve(const AddressVector& to, const GidEntry& entry, Answer answer) = 0;
    /// By IGMP or MLD. Joins are counted.
    virtual void join(GidIndex index, const IpAddress& group) = 0;
    virtual void leave(GidIndex index, const IpAddress& group) = 0;
};

}  // namespace isthmus
