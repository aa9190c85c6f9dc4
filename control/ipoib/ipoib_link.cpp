#include "control/ipoib/ipoib_link.hpp"

#include <algorithm>

#include "lib/ipoib/mgid.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus {

IpoibLink::IpoibLink(Attachment attachment, Settings settings)
    : Link(attachment.services, attachment.interface),
      attachment_(std::move(attachment)),
      settings_(std::move(settings)),
      paths_(attachment_,
             {settings_.connector, settings_.entries, settings_.mtu_limit, settings_.connection_limit,
              settings_.connection_idle_time},
             [this] { std::ranges::for_each(groups_, &Groups::on_peer_change); }),
      retry_timer_(attachment_.services.loop, [this] {
          reconfigure();
          paths_.refresh();
      }) {
    if (attachment_.port.fabric().check_active()) {
        update_key();
    }
    paths_.connections().follow_link(pkey());
    for (const GidIndex entry : settings_.entries) {
        groups_.emplace_back(attachment_, paths_, entry, settings_.send_only_time, *this)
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

std::string IpoibLink::problem() const {
    if (const Result<> active = attachment_.port.fabric().check_active(); !active) {
        return active.error().message;
    }
    return port_active_ && !is_up() ? problem_ : Link::problem();
}

std::uint16_t IpoibLink::mtu() const {
    return attachment_.mtu != 0 && connections().is_listening() ? settings_.mtu_limit : attachment_.mtu;
}

// A connection's MTU is the peer's to lower.
std::uint16_t IpoibLink::safe_mtu() const {
    return connections().is_listening() ? std::min<std::uint16_t>(attachment_.mtu, ipv6_minimum_mtu) : attachment_.mtu;
}

std::vector<Station> IpoibLink::stations() const {
    const std::uint32_t flags = connections().is_listening() ? connected_flag : 0;
    std::vector<Station> result;
    for (const GidIndex index : settings_.entries) {
        if (const GidEntry* entry = attachment_.port.fabric().gids().find(index)) {
            result.push_back({IpoibAddress{flags | qpn().value, entry->key.gid}, index});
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
    const Gid mgid = mgid_for(group, attachment_.pkey);
    if (deferred_subscriptions_) {
        deferred_subscriptions_->insert(mgid);
        return;
    }
    for (Groups& groups : groups_) {
        groups.subscribe(mgid);
    }
}

void IpoibLink::unsubscribe(const IpAddress& group) {
    const Gid mgid = mgid_for(group, attachment_.pkey);
    if (deferred_subscriptions_) {
        deferred_subscriptions_->extract(mgid);
        return;
    }
    for (Groups& groups : groups_) {
        groups.unsubscribe(mgid);
    }
}

std::vector<GroupStatus> IpoibLink::groups() const {
    std::vector<GroupStatus> result;
    for (const Groups& groups : groups_) {
        std::ranges::move(groups.status(), std::back_inserter(result));
    }
    return result;
}

std::vector<GroupOutlet> IpoibLink::group_outlets() const {
    std::vector<GroupOutlet> outlets;
    for (const Groups& groups : groups_) {
        outlets.push_back({.entry = groups.entry(),
                           .pkey = attachment_.pkey,
                           .has_peers = paths_.has_peers(),
                           .keeps_joins = attachment_.port.fabric().shares_memberships()});
    }
    return outlets;
}

Groups::Statistics IpoibLink::group_statistics() const {
    Groups::Statistics sum;
    for (const Groups& groups : groups_) {
        groups.add_to(sum);
    }
    return sum;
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
    port_active_ = event != PortEvent::down;
    if (!port_active_) {
        reconfigure();
        return;
    }
    const bool key_changed = update_key();
    if (key_changed || event == PortEvent::active || event == PortEvent::address_change ||
        connections().is_outdated()) {
        reconfigure();
    }
    if (key_changed || event != PortEvent::pkey_change) {
        refresh();
    }
}

void IpoibLink::close() {
    std::ranges::for_each(groups_, &Groups::withdraw_all);
    attachment_.administrator->abandon(attachment_.pkey);
}

void IpoibLink::set_has_own_qkey(bool has_own_qkey) {
    if (std::exchange(settings_.has_own_qkey, has_own_qkey) != has_own_qkey) {
        reconfigure();
    }
}

bool IpoibLink::update_key() {
    const auto port = attachment_.port.fabric().query_port();
    const Result<Pkey> key = port ? sa::check_partition(attachment_.pkey, *port) : attachment_.pkey;
    if (!key) {
        report(key.error());
        return std::exchange(key_, std::nullopt).has_value();
    }
    const bool changed = std::exchange(key_, *key) != *key;
    if (changed && port && !key->is_full_member()) {
        log::warning("{}: the port is only a limited member of partition {}, so other limited members cannot reach it",
                     attachment_.name, key->as_full_member());
    }
    return changed;
}

void IpoibLink::on_broadcast_joined(const GroupRecord& record) {
    // The destination differs between the entries of a RoCE link, and says nothing about the link itself.
    if (const Parameters parameters{record.qkey, record.mtu}; std::exchange(parameters_, parameters) == parameters) {
        return;
    }
    reconfigure();
    for (Groups& groups : groups_) {
        for (const Gid& mgid : deferred_subscriptions_.value_or(std::multiset<Gid>{})) {
            groups.subscribe(mgid);
        }
    }
    if (!std::exchange(deferred_subscriptions_, std::nullopt)) {
        services().loop.post(attachment_.lifetime.guard([this] { std::ranges::for_each(groups_, &Groups::refresh); }));
    }
    paths_.refresh();
}

void IpoibLink::on_broadcast_failed(const Error& cause) {
    if (!port_active_ || !key_) {
        return;  // that is the cause, and it has been reported
    }
    if (is_up() || cause.unanswered) {
        problem_ = cause.message;
    } else {
        report(cause);
    }
}

void IpoibLink::on_broadcast_lost() {
    if (std::exchange(parameters_, std::nullopt)) {
        reconfigure();
    }
}

void IpoibLink::reconfigure() {
    retry_timer_.fire_at(std::nullopt);
    attachment_.mtu = 0;
    if (!key_ || !parameters_ || !attachment_.port.fabric().check_active()) {
        attachment_.queue_pair->reset();
    } else if (const Result<> configured = attachment_.queue_pair->configure(
                   {*key_, parameters_->qkey, parameters_->mtu, settings_.entries, settings_.has_own_qkey});
               !configured) {
        report(configured.error());
        retry_timer_.fire_in(std::chrono::seconds{2});  // an adapter may have been busy
    } else {
        attachment_.mtu = std::min<std::uint16_t>(settings_.mtu_limit, parameters_->mtu - sizeof(IpoibHeader));
    }
    paths_.connections().follow_link(pkey());
    if (mtu() != 0 && !std::exchange(reported_, {}).empty()) {
        log::info("{}: is up, with MTU {}", attachment_.name, mtu());
    }
    paths_.remake_endpoints();
    std::ranges::for_each(groups_, &Groups::remake_endpoints);
    on_change();
}

void IpoibLink::refresh() {
    std::ranges::for_each(groups_, &Groups::refresh);
    paths_.refresh();
}

// Joins are repeated for ever, but each cause is named once.
void IpoibLink::report(const Error& cause) {
    problem_ = cause.message;
    if (std::exchange(reported_, cause.message) != cause.message) {
        log::warning("{}: is down: {}", attachment_.name, cause.message);
    }
}

}  // namespace isthmus
