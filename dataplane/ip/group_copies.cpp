#include "dataplane/ip/group_copies.hpp"

#include "dataplane/ip/partitions.hpp"
#include "lib/ipoib/mgid.hpp"
#include "lib/net/ip_checks.hpp"

namespace isthmus {
namespace {

class Chooser {
public:
    Chooser(const Tables& tables, const GroupRoutes& routes, const GroupPacket& packet, Burst<GroupCopy>& copies)
        : tables_(tables),
          ingress_(tables.interface(packet.ingress)),
          routes_(routes),
          packet_(packet),
          copies_(copies) {
        if (const auto& source = packet.source) {
            way_back_ = source->is_ipv4() ? ingress_.routes->find(source->ipv4()) : ingress_.routes->find(*source);
        }
    }

    void follow_routes();
    void follow_proxy(const GroupRoutes::Proxy& proxy);

private:
    bool leads_back(const auto& through) const {
        return way_back_ != nullptr && way_back_->kind == NextHopGroup::Kind::forward &&
               std::ranges::any_of(way_back_->hops, through, &NextHop::interface);
    }
    bool is_source_behind_ingress() const {
        return !packet_.source || leads_back([&](InterfaceId hop) { return hop == packet_.ingress; });
    }
    bool is_source_downstream() const;
    void add(GroupCopy copy, bool is_right_ingress);
    std::optional<Drop> refusal_of(const GroupCopy& copy, const InterfaceState& egress) const;

    const Tables& tables_;
    const InterfaceState& ingress_;
    const GroupRoutes& routes_;
    const GroupPacket& packet_;
    Burst<GroupCopy>& copies_;
    const NextHopGroup* way_back_ = nullptr;
};

void Chooser::follow_routes() {
    for (const auto& route : std::ranges::equal_range(routes_.routes, packet_.group, {}, &GroupRoutes::Route::group)) {
        if (route.source && packet_.source && !route.source->contains(*packet_.source)) {
            continue;
        }
        // A route that names its sources says where they are, whatever the unicast routes do.
        const bool is_right_ingress = route.source || is_source_behind_ingress();
        const bool is_for_some_sources = route.source && route.source->length != 0;
        for (const InterfaceId interface : route.to) {
            add({.interface = interface, .is_static = true, .is_for_some_sources = is_for_some_sources},
                is_right_ingress);
        }
    }
}

// RFC 4605 section 4.2. Whatever is not known to be downstream may come from upstream.
void Chooser::follow_proxy(const GroupRoutes::Proxy& proxy) {
    const bool is_upstream = proxy.upstream == packet_.ingress;
    const bool is_right_ingress = is_source_behind_ingress() || (is_upstream && !is_source_downstream());
    if (const Audience* const audience = proxy.audiences->find(Audience::key_of(proxy.upstream, packet_.group))) {
        for (const auto& [interface, interest] : audience->members) {
            if (interface != packet_.ingress && (!packet_.source || interest.takes(*packet_.source))) {
                add({.interface = interface, .is_for_some_sources = !interest.takes_all}, is_right_ingress);
            }
        }
    }
    if (!is_upstream) {
        add({.interface = proxy.upstream}, is_right_ingress);
    }
}

bool Chooser::is_source_downstream() const {
    return leads_back([&](InterfaceId hop) {
        const GroupRoutes* const there = tables_.interface(hop).duties.group_routes.get();
        return there != nullptr && there->proxy && there->proxy->upstream == packet_.ingress;
    });
}

void Chooser::add(GroupCopy copy, bool is_right_ingress) {
    const InterfaceState& egress = tables_.interface(copy.interface);
    const bool is_our_own = way_back_ != nullptr && way_back_->kind == NextHopGroup::Kind::local;
    copy.egress = egress.duties.group_routes.get();
    copy.refusal = is_right_ingress && !is_our_own ? refusal_of(copy, egress) : Drop::wrong_ingress;

    const std::span<GroupCopy> listed = copies_;
    if (const auto same = std::ranges::find(listed, copy.interface, &GroupCopy::interface); same == listed.end()) {
        copies_.push(copy);  // the configuration names no more than fit
    } else if (same->refusal) {
        *same = copy;
    } else if (!copy.refusal) {
        same->is_for_some_sources &= copy.is_for_some_sources;
    }
}

std::optional<Drop> Chooser::refusal_of(const GroupCopy& copy, const InterfaceState& egress) const {
    const Family family = packet_.group.family();
    // A copy is sent by the querier of the link where it goes; upstream, by that of the link where it comes from.
    const auto is_elected = [&] {
        const auto& proxy = copy.interface == routes_.proxy->upstream ? routes_.proxy : copy.egress->proxy;
        return proxy && proxy->forwards_in(family);
    };
    if (copy.egress == nullptr || egress.mtu == 0) {
        return Drop::interface_down;
    }
    if (family == Family::ipv6 && !egress.ipv6) {
        return Drop::ipv6_disabled;
    }
    if (routes_.stands_by || copy.egress->stands_by || (!copy.is_static && !is_elected())) {
        return Drop::other_forwarder;
    }
    if (!partitions_allow(tables_, packet_.ingress, copy.interface)) {
        return Drop::partition_closed;
    }
    return packet_.hop_limit <= 1 ? std::optional{Drop::ttl_exceeded} : std::nullopt;
}

}  // namespace

std::optional<Drop> choose_copies(const Tables& tables, const GroupRoutes& routes, const GroupPacket& packet,
                                  Burst<GroupCopy>& copies) {
    if (const auto& source = packet.source) {
        if (const AddressKind kind = source->is_ipv4() ? kind_of(source->ipv4()) : kind_of(*source);
            kind != AddressKind::ordinary) {
            return kind == AddressKind::link_local ? Drop::beyond_scope : Drop::ip_bad_source;
        }
    }
    Chooser chooser{tables, routes, packet, copies};
    chooser.follow_routes();
    if (routes.proxy) {
        chooser.follow_proxy(*routes.proxy);
    }
    if (copies.empty()) {
        return Drop::no_group_route;
    }
    return std::ranges::all_of(copies, [](const GroupCopy& copy) { return copy.refusal.has_value(); })
               ? copies.begin()->refusal
               : std::nullopt;
}

// The broadcast group reaches everyone. Where a join is for ever, a sender on the wire must not cause one.
Destination carrier_of(const Tables& tables, const GroupCopy& copy, const GroupOutlet& outlet, const IpAddress& group) {
    const Destination own = Destination::group(copy.interface, outlet.entry, mgid_for(group, outlet.pkey));
    const bool by_broadcast =
        outlet.has_peers || (outlet.keeps_joins && !copy.is_static && tables.groups.find(own) == nullptr);
    return by_broadcast ? Destination::group(copy.interface, outlet.entry, broadcast_mgid(outlet.pkey)) : own;
}

}  // namespace isthmus
