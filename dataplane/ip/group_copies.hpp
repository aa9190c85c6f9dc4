// Where the copies of a multicast packet go. The workers and `isthmus explain` both ask here.
#pragma once

#include "dataplane/burst.hpp"
#include "dataplane/tables/group_routes.hpp"
#include "dataplane/tables/tables.hpp"
#include "lib/base/drop.hpp"

namespace isthmus {

struct GroupCopy {
    InterfaceId interface{};
    const GroupRoutes* egress = nullptr;  // that interface's, unless the copy is refused
    std::optional<Drop> refusal;
    bool is_static = false;
    bool is_for_some_sources = false;
};

struct GroupPacket {
    InterfaceId ingress{};
    std::optional<IpAddress> source;  // absent: one that passes every check
    IpAddress group;
    std::uint8_t hop_limit = 0;
};

/// Lists each interface that asks for the packet, once. Returns why none of them gets it. `routes` are the ingress's.
std::optional<Drop> choose_copies(const Tables& tables, const GroupRoutes& routes, const GroupPacket& packet,
                                  Burst<GroupCopy>& copies);

/// The group of the fabric that carries the copy, through an IPoIB outlet.
Destination carrier_of(const Tables& tables, const GroupCopy& copy, const GroupOutlet& outlet, const IpAddress& group);

}  // namespace isthmus
