#include "control/roce/local_administrator.hpp"

#include "lib/base/format.hpp"
#include "lib/roce/framing.hpp"
#include "lib/roce/group_address.hpp"

namespace isthmus {

void LocalAdministrator::query_path(const PathQuery& query, Answer<PathRecord> answer) {
    loop_.post([this, query, answer = std::move(answer)] { find_path(query, answer); });
}

void LocalAdministrator::query_group(const MemberRequest& request, Answer<GroupRecord> answer) {
    loop_.post([this, request, answer = std::move(answer)] { answer(find_group(request)); });
}

void LocalAdministrator::join(const MemberRequest& request, Answer<GroupRecord> answer) {
    loop_.post([this, request, answer = std::move(answer)] { answer(add_member(request)); });
}

void LocalAdministrator::leave(const MemberRequest& request, Answer<void> answer) {
    loop_.post([this, request, answer = std::move(answer)] {
        if (receives(request.state)) {
            if (const auto group = reported_.extract({request.entry, request.mgid})) {
                settings_.underlays.at(request.entry)->unsubscribe(group.mapped());
            }
        }
        answer({});
    });
}

Result<GidEntry> LocalAdministrator::entry_at(GidIndex index) const {
    const GidEntry* const entry = port_.gids().find(index);
    if (entry == nullptr || !settings_.underlays.contains(index)) {
        return fail("the GID entry has been removed");
    }
    return *entry;
}

// The hop limits are rdma_cm's, and the priority is the top of the DSCP, as switches map it by default.
AddressVector LocalAdministrator::address(GidIndex index, RoceVersion version, const Gid& gid,
                                          const MacAddress& mac) const {
    return {.entry = index,
            .gid = gid,
            .mac = mac,
            .service_level = static_cast<std::uint8_t>(settings_.traffic_class >> 5),
            .traffic_class = settings_.traffic_class,
            .hop_limit = static_cast<std::uint8_t>(version == RoceVersion::v1 ? 1 : 64)};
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
    const auto with_mac = [this, query, answer, version = entry->key.version](const Result<MacAddress>& mac) {
        answer(mac.map([&](const MacAddress& found) {
            return PathRecord{address(query.entry, version, query.destination, found), settings_.mtu};
        }));
    };
    if (query.destination == entry->key.gid) {
        with_mac(entry->key.mac);
        return;
    }
    UnderlayLink& underlay = *settings_.underlays.at(query.entry);
    const auto next_hop =
        IpAddress::from_gid(entry->is_on_link(query.destination) ? query.destination : *entry->gateway);
    // A RoCEv1 node need not speak IP at all, so its link-local GID is taken to name its MAC, as Linux takes it.
    if (const auto mac = mac_in(query.destination); mac && entry->key.version == RoceVersion::v1) {
        with_mac(underlay.known_mac(next_hop).value_or(*mac));
    } else {
        underlay.find_mac(next_hop, with_mac);
    }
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
            settings_.underlays.at(request.entry)->subscribe(group);
        }
        return record;
    });
}

}  // namespace isthmus
