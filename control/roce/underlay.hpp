#pragma once

#include "control/ipoib/subnet_administrator.hpp"
#include "lib/net/address.hpp"

namespace isthmus {

/// The IP network under a RoCE port's GID entries: ours on a software port, and the kernel's on an adapter.
class Underlay {
public:
    using Answer = SubnetAdministrator::Answer<AddressVector>;

    virtual ~Underlay() = default;

    /// Keeps the holder's next hops resolved, and tells it when one changes.
    virtual void add_holder(PathHolder& holder, GidIndex index, const GidEntry& entry) = 0;
    /// Adds the way through the underlay to a unicast address that `entry` reaches. May answer before it returns.
    virtual void resolve(const AddressVector& to, const GidEntry& entry, Answer answer) = 0;
    /// By IGMP or MLD. Joins are counted.
    virtual void join(GidIndex index, const IpAddress& group) = 0;
    virtual void leave(GidIndex index, const IpAddress& group) = 0;
};

}  // namespace isthmus
