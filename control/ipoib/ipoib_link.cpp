#include "control/ipoib/ipoib_link.hpp"

#include <algorithm>

#include "lib/ipoib/mgid.hpp"

namespace isthmus {

IpoibLink::IpoibLink(Attachment attachment, Settings settings)
    : Link(attachment.services, attachment.interface),
      attachment_(std::move(attachment)),
      settings_(std::move(settings)),
      paths_(attachment_, [this] { std::ranges::for_each(groups_, &Groups::on_peer_change); }) {
    for (const GidIndex entry : settings_.entries) {
        groups_.emplace_back(attachment_, paths_, entry, [this](const GroupRecord& record) { on_broadcast(record); })
            .subscribe(broadcast_mgid(attachment_.pkey));
    }
    const std::vector<Station> own = stations();
    for (const IpoibAddress& peer : settings_.peers) {
        const auto is_us = [&](const Station& station) {
            return std::get<IpoibAddress>(station.address).gid == peer.gid;
        };
        if (const auto station = locate(peer); station && std::ranges::none_of(own, is_us)) {
            paths_.add_peer(*station);
        }
    }
}

std::vector<Station> IpoibLink::stations() const {
    std::vector<Station> result;
    for (const GidIndex index : settings_.entries) {
        if (const GidEntry* entry = attachment_.port.fabric().gids().find(index)) {
            result.push_back({IpoibAddress{qpn().value, entry->key.gid}, index});
        }
    }
    return result;
}

bool IpoibLink::reaches(const Station& station) const {
    const GidEntry* const entry = attachment_.port.fabric().gids().find(station.entry);
    return entry != nullptr && entry->reaches(std::get<IpoibAddress>(station.address).gid);
}

void IpoibLink::send_to_group(GidIndex entry, const IpAddress& group, EtherType type, Bytes packet) {
    if (const auto groups = std::ranges::find(groups_, entry, &Groups::entry); groups != groups_.end()) {
        groups->send(mgid_for(group, attachment_.pkey), type, packet);
    } else {
        services().count_drop(Drop::stale_gid_entry);
    }
}

// Other groups are joined after the broadcast group, whose parameters they copy.
void IpoibLink::subscribe(const IpAddress& group) {
    const Gid& mgid = subscriptions_.emplace_back(mgid_for(group, attachment_.pkey));
    for (Groups& groups : groups_) {
        if (attributes_) {
            groups.subscribe(mgid);
        }
    }
}

void IpoibLink::unsubscribe(const IpAddress& group) {
    const Gid mgid = mgid_for(group, attachment_.pkey);
    if (const auto found = std::ranges::find(subscriptions_, mgid); found != subscriptions_.end()) {
        subscriptions_.erase(found);
        for (Groups& groups : groups_) {
            groups.unsubscribe(mgid);
        }
    }
}

std::vector<GroupStatus> IpoibLink::groups() const {
    std::vector<GroupStatus> result;
    for (const Groups& groups : groups_) {
        std::ranges::move(groups.status(), std::back_inserter(result));
    }
    return result;
}

void IpoibLink::on_group_miss(const Destination& group) {
    for (Groups& groups : groups_) {
        if (groups.destination(group.mgid()) == group) {
            groups.on_miss(group.mgid());
            return;
        }
    }
    Link::on_group_miss(group);
}

void IpoibLink::on_port_event(PortEvent event) {
    port_active_ = event == PortEvent::active;
    on_change();
}

void IpoibLink::on_broadcast(const GroupRecord& record) {
    if (attributes_) {
        return;  // the same group, joined through another entry
    }
    const QueuePair::Attributes attributes{attachment_.pkey, record.qkey, record.mtu, settings_.entries};
    if (const auto configured = attachment_.queue_pair->configure(attributes); !configured) {
        log::error("{}: stays down: {}", attachment_.name, configured.error().message);
        return;
    }
    attributes_ = attributes;
    attachment_.mtu = std::min<std::uint16_t>(settings_.mtu_limit, record.mtu - sizeof(IpoibHeader));
    for (Groups& groups : groups_) {
        for (const Gid& mgid : subscriptions_) {
            groups.subscribe(mgid);
        }
    }
    paths_.restart();
    on_change();
}

}  // namespace isthmus
