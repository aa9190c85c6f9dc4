// One interface's part in multicast forwarding. It is replaced as a whole; only the audiences change in place.
#pragma once

#include "dataplane/tables/group_outlet.hpp"
#include "lib/multicast/interest.hpp"

namespace isthmus {

/// The downstream interfaces of one proxy that have listeners for one group.
struct Audience : MapEntry {
    struct Member {
        InterfaceId interface{};
        Interest interest;
    };

    static Destination key_of(InterfaceId upstream, const IpAddress& group) {
        return Destination::neighbor(upstream, group);
    }

    std::vector<Member> members;
};

class GroupRoutes {
public:
    struct Route {
        IpAddress group;
        std::optional<Prefix> source;  // absent: any to which the unicast routes lead through this interface
        std::vector<InterfaceId> to;
    };

    struct Proxy {
        InterfaceId upstream{};
        std::shared_ptr<const DestinationTable<Audience>> audiences;
        std::array<bool, 2> forwards{};  // by Family; not so where another router is the querier

        bool forwards_in(Family family) const { return forwards[static_cast<std::size_t>(family)]; }
    };

    std::vector<Route> routes;  // of what arrives here, sorted by group
    std::optional<Proxy> proxy;
    std::vector<GroupOutlet> outlets;
    bool stands_by = false;
};

}  // namespace isthmus
