#include "lib/sa/diagnosis.hpp"

#include "lib/base/format.hpp"
#include "lib/ib/adapter_name.hpp"

namespace isthmus::sa {
namespace {

std::string_view meaning_of(Status status) {
    switch (status) {
    case Status::busy:
        return "is too busy";
    case Status::redirect:
        return "redirects to another agent, which Isthmus does not follow";
    case Status::no_resources:
        return "is out of resources, such as multicast LIDs";
    case Status::invalid_request:
        return "refuses the request; check that the port is in the partition, and that its MTU and rate suffice";
    case Status::no_records:
    case Status::insufficient_components:
        return "has no such record";
    case Status::too_many_records:
        return "finds more than one record";
    case Status::invalid_gid:
        return "does not know the GID; check the subnet prefix";
    case Status::denied:
        return "denies the request; check its security settings";
    default:
        return "reports an error";
    }
}

}  // namespace

Error explain(Status status) {
    return {fmt::format("the subnet administrator {} (status 0x{:04x})", meaning_of(status),
                        static_cast<unsigned>(status))};
}

Error explain_path(Status status, const PathQuery& query) {
    if (status != Status::no_records) {
        return explain(status);
    }
    return {
        fmt::format("the subnet administrator knows no path to {} in partition {}: that port is down or not in the "
                    "partition, or both ends are limited members",
                    query.destination, query.pkey.as_full_member())};
}

Error explain_broadcast_join(Status status, const MemberRequest& request, const Mad& group, const PortInfo& port) {
    if (status_of(group) == Status::no_records) {
        return {
            fmt::format("partition {} has no broadcast group {}; give the partition the flag 'ipoib' in the subnet "
                        "manager's configuration",
                        request.pkey.as_full_member(), request.mgid)};
    }
    const Result<> fit =
        status_of(group) == Status::good ? check_fit(group_in(group, request.entry), port) : Result<>{};
    return fit ? Error{fmt::format("cannot join {}: {}", request.mgid, explain(status).message)} : fit.error();
}

Result<> check_fit(const GroupRecord& group, const PortInfo& port) {
    const AddressVector& to = group.destination;
    if (group.mtu > port.mtu) {
        return fail(
            "group {} has MTU {}, but the port only {}; raise the port's, or lower the partition's 'mtu' in the "
            "subnet manager's configuration",
            to.gid, group.mtu, port.mtu);
    }
    if (port.rate.gigabits() != 0 && to.rate.gigabits() > port.rate.gigabits()) {
        return fail(
            "group {} has a rate of {} Gb/s, but the port's link only {}; check the cable, or lower the "
            "partition's 'rate' in the subnet manager's configuration",
            to.gid, to.rate.gigabits(), port.rate.gigabits());
    }
    return {};
}

Result<> check_active(const PortInfo& port) {
    if (port.state == PortState::active) {
        return {};
    }
    return fail(
        "the port is in state {}: {}", port.state,
        port.state == PortState::down ? "check its link to the switch" : "check that a subnet manager is running");
}

Result<Pkey> check_partition(Pkey pkey, const PortInfo& port) {
    if (const auto found = port.find_pkey(pkey)) {
        return *found;
    }
    return fail(
        "P_Key {} is not in the port's table; add port GUID {} to the partition in the subnet manager's "
        "configuration",
        pkey.as_full_member(), guid_in(port.gid));
}

}  // namespace isthmus::sa
