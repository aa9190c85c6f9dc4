#include "control/roce/local_administrator.hpp"

#include "lib/base/format.hpp"
#include "lib/net/link_address.hpp"
#include "lib/roce/group_address.hpp"

namespace isthmus {

void LocalAdministrator::query_path(const PathQuery& query, Answer<PathRecord> answer) {
    post([this, query, answer = std::move(answer)] { find_path(query, answer); });
}

void LocalAdministrator::query_group(const MemberRequest& request, Answer<GroupRecord> answer) {
    post([this, request, answer = std::move(answer)] { answer(find_group(request)); });
}

void LocalAdministrator::join(const MemberRequest& request, Answer<GroupRecord> answer) {
    post([this, request, answer = std::move(answer)] { answer(add_member(request)); });
}

void LocalAdministrator::leave(const MemberRequest& request, Answer<void> answer) {
    post([this, request, answer = std::move(answer)] {
        if (receives(request.state)) {
            if (const auto group = reported_.extract({request.entry, request.mgid})) {
                settings_.underlays.at(request.entry)->leave(request.entry, group.mapped());
            }
        }
        answer({});
    });
}

void LocalAdministrator::abandon(Pkey /*pkey*/) {
    for (const auto& [membership, group] : std::exchange(reported_, {})) {
        settings_.underlays.at(membership.first)->leave(membership.first, group);
    }
}

Result<GidEntry> LocalAdministrator::entry_at(GidIndex index) const {
    const GidEntry* const entry = port_.gids().find(index);
    if (entry == nullptr || !settings_.underlays.contains(index)) {
        return fail("the GID entry has been removed");
    }
    return *entry;
}

AddressVector LocalAdministrator::address(GidIndex index, RoceVersion version, const Gid& gid,
                                          const MacAddress& mac) const {
    AddressVector to = unresolved_address(index, version, gid, settings_.traffic_class);
    to.mac = mac;
    return to;
}

void LocalAdministrator::find_path(const PathQuery& query, const Answer<PathRecord>& answer) {
    const auto entry = entry_at(query.entry);
    if (!entry) {
        answer(failure_of(entry));
        return;
    }
    if (!entry->reaches(query.destination)) {
        answer(fail("it is not in the subnet of {}, which has no gateway", entry->key.gid));
        return;
    }
    settings_.underlays.at(query.entry)
        ->resolve(address(query.entry, entry->key.version, query.destination, {}), *entry,
                  [answer, mtu = settings_.mtu](const Result<AddressVector>& resolved) {
                      answer(resolved.map([&](const AddressVector& to) { return PathRecord{to, mtu}; }));
                  });
}

Result<GroupRecord> LocalAdministrator::find_group(const MemberRequest& request) const {
    return entry_at(request.entry).map([&](const GidEntry& entry) {
        const auto group =
            IpAddress::from_gid(group_address(request.mgid, entry.key.network_type(), settings_.group_range));
        return GroupRecord{address(request.entry, entry.key.version, group.gid(), multicast_mac(group)), settings_.qkey,
                           settings_.mtu};
    });
}

Result<GroupRecord> LocalAdministrator::add_member(const MemberRequest& request) {
    return find_group(request).map([&](const GroupRecord& record) {
        const auto group = IpAddress::from_gid(record.destination.gid);
        // Switches cannot snoop on RoCEv1, and flood it.
        if (receives(request.state) && entry_at(request.entry)->key.version == RoceVersion::v2 &&
            reported_.emplace(std::pair{request.entry, request.mgid}, group).second) {
            settings_.underlays.at(request.entry)->join(request.entry, group);
        }
        return record;
    });
}

}  // namespace isthmus
