#include "control/multicast/multicast_forwarder.hpp"

#include "control/config/failover.hpp"
#include "control/multicast/changes.hpp"
#include "control/network.hpp"
#include "dataplane/ip/partitions.hpp"

namespace isthmus {
namespace {

using Part = MulticastForwarder::Part;

constexpr std::size_t expected_audiences = 4096;

/// Where general queries go, and for a router the reports and leaves.
std::vector<IpAddress> protocol_groups(const Part& part) {
    std::vector<IpAddress> groups;
    for (const Family family : ip_versions) {
        if (family == Family::ipv6 && !part.interface.has_address_in(family)) {
            continue;
        }
        if (part.upstream != nullptr || !part.routes.empty()) {
            groups.push_back(destination_of(GroupQuery{}, family));
        }
        if (part.downstream) {
            const IpAddress any = IpAddress::unspecified(family);
            groups.push_back(destination_of({.group = any, .kind = GroupReport::Kind::leave}));
            groups.push_back(destination_of({.group = any, .kind = GroupReport::Kind::leave, .legacy = true}));
        }
    }
    return groups;
}

Interest interest_of(const GroupRoutes::Route& route) {
    if (route.source && *route.source == Prefix::host(route.source->address)) {
        return {.sources = {route.source->address}};
    }
    return {.takes_all = true};
}

/// Whether `other` has addresses wherever `group` has, and is the one to go by. All gateways must agree on that.
bool is_covered(const config::FailoverGroup& group, const config::FailoverGroup& other) {
    const auto rank = [](const config::FailoverGroup& each) {
        return std::tuple{-std::ssize(each.addresses), each.id, std::string_view{each.name}};
    };
    return rank(other) < rank(group) &&
           std::ranges::all_of(group.addresses, [&](const auto& on) { return other.addresses.contains(on.first); });
}

// Groups that share the load have several masters, and each would send a copy.
std::vector<IpAddress> deciding_addresses(const config::Config& config, const std::string& interface) {
    std::vector<IpAddress> addresses;
    const std::span groups = failover_groups(config);
    for (const config::FailoverGroup& group : groups) {
        if (group.addresses.contains(interface) &&
            std::ranges::none_of(groups, [&](const auto& other) { return is_covered(group, other); })) {
            addresses.push_back(group.addresses.at(interface).front());
        }
    }
    return addresses;
}

}  // namespace

bool MulticastForwarder::Part::stands_by() const {
    const auto is_held = [&](const IpAddress& address) { return interface.find_virtual(address) != nullptr; };
    return !deciding.empty() && std::ranges::none_of(deciding, is_held);
}

void MulticastForwarder::list_changes(const config::Config& running, const config::Config& next,
                                      ReloadReport& report) const {
    list_multicast_changes(running, next, report);
}

// What has been learned on an interface stays as long as that is downstream.
void MulticastForwarder::apply(const config::Config& config) {
    if (is_closed_) {
        return;
    }
    std::erase_if(parts_, [&](const auto& each) { return !network_.interfaces().contains(each.first); });
    const std::set<InterfaceId> named = assign_parts(config);

    // Workers go on with the old audiences until their interface is published.
    const bool has_proxy = config.multicast_forwarding && !config.multicast_forwarding->proxies.empty();
    audiences_ = has_proxy
                     ? std::make_shared<DestinationTable<Audience>>(expected_audiences, services_.tables.reclaimer)
                     : nullptr;
    for (const auto& [id, part] : parts_) {
        if (part.downstream) {
            for (const auto& [group, listened] : part.downstream->listeners().groups()) {
                publish_audience(*part.upstream, group);
            }
        }
    }
    for (auto& [id, part] : parts_) {
        if (named.contains(id)) {
            refresh_needs(part);
        } else {
            retire(part);
        }
    }
    std::erase_if(parts_, [&](const auto& each) { return !named.contains(each.first); });
    for (const auto& [id, part] : parts_) {
        on_interface_change(part.interface);
    }
}

/// Returns the interfaces that have a part now.
std::set<InterfaceId> MulticastForwarder::assign_parts(const config::Config& config) {
    std::map<InterfaceId, std::unique_ptr<Downstream>> former;
    for (auto& [id, part] : parts_) {
        if (part.downstream) {
            former[id] = std::move(part.downstream);
        }
        part.routes.clear();
        part.upstream = nullptr;
        part.downstream_parts.clear();
    }
    std::set<InterfaceId> named;
    std::map<std::size_t, Part*> by_position;
    const auto part_at = [&](std::size_t position) -> Part& {
        Part*& part = by_position[position];
        if (part == nullptr) {
            const Interface& interface = *network_.interfaces().find(config.interfaces[position].name);
            named.insert(interface.id);
            part = &parts_.try_emplace(interface.id, services_.loop, interface).first->second;
            part->deciding = deciding_addresses(config, interface.name);
        }
        return *part;
    };

    const config::MulticastForwarding nothing;
    const config::MulticastForwarding& forwarding =
        config.multicast_forwarding ? *config.multicast_forwarding : nothing;
    for (const config::MulticastRoute& route : forwarding.routes) {
        GroupRoutes::Route drawn{route.group, route.source};
        for (const std::size_t position : route.to) {
            drawn.to.push_back(part_at(position).interface.id);
        }
        std::vector<GroupRoutes::Route>& routes = part_at(route.from).routes;
        routes.insert(std::ranges::upper_bound(routes, route.group, {}, &GroupRoutes::Route::group), std::move(drawn));
    }
    for (const config::MulticastProxy& proxy : forwarding.proxies) {
        Part& upstream = part_at(proxy.upstream);
        upstream.upstream = &upstream;
        for (const std::size_t position : proxy.downstream) {
            Part& part = part_at(position);
            part.upstream = &upstream;
            auto kept = former.extract(part.interface.id);
            part.downstream =
                kept ? std::move(kept.mapped()) : std::make_unique<Downstream>(services_.loop, part.interface, *this);
            part.downstream->configure(proxy.options);
            upstream.downstream_parts.push_back(&part);
        }
    }
    for (const auto& [id, downstream] : former) {
        downstream->close();
    }
    return named;
}

void MulticastForwarder::retire(Part& part) {
    network_.change_duties(part.interface.id, [](Duties& duties) { duties.group_routes.reset(); });
    part.intake.close();
}

void MulticastForwarder::on_interface_change(const Interface& interface) {
    const auto known = parts_.find(interface.id);
    if (known == parts_.end()) {
        return;
    }
    Part& part = known->second;
    publish(part);
    part.intake.on_link_change();
    if (part.downstream) {
        part.downstream->follow_interface(part.proxy_stands_by());
    }
    for (Part* const below : part.downstream_parts) {
        publish(*below);
        below->downstream->follow_interface(below->proxy_stands_by());
    }
}

Reception MulticastForwarder::receive(const Ingress& ingress, const IpPacket& packet) {
    const auto known = parts_.find(ingress.interface.id);
    if (known == parts_.end()) {
        return {};
    }
    Part& part = known->second;
    if (part.downstream && is_group_report(packet)) {
        return Reception::taken(part.downstream->on_report(packet));
    }
    // A query goes on to the link, which answers for the gateway's own groups.
    if (const auto query = is_group_query(packet) ? parse_group_query(packet) : std::nullopt) {
        part.intake.on_query(packet.family(), *query);
        if (part.downstream) {
            part.downstream->on_query(packet.source, *query);
        }
    }
    return {};
}

// Forwarding ends first, as another querier takes over at our farewell.
void MulticastForwarder::close() {
    is_closed_ = true;
    for (auto& [id, part] : parts_) {
        retire(part);
        if (part.downstream) {
            part.downstream->close();
        }
    }
    parts_.clear();
}

void MulticastForwarder::on_listeners_change(InterfaceId interface, const IpAddress& group) {
    Part& upstream = *parts_.at(interface).upstream;
    publish_audience(upstream, group);
    upstream.intake.set(group, need_of(upstream, group));
    for (Part* const part : upstream.downstream_parts) {
        part->intake.set(group, need_of(*part, group));
    }
}

void MulticastForwarder::publish_audience(const Part& upstream, const IpAddress& group) {
    auto audience = std::make_unique<Audience>();
    for (const Part* const part : upstream.downstream_parts) {
        if (Interest interest = part->downstream->listeners().interest_in(group); !interest.is_empty()) {
            audience->members.push_back({part->interface.id, std::move(interest)});
        }
    }
    const Destination key = Audience::key_of(upstream.interface.id, group);
    if (audience->members.empty()) {
        audiences_->withdraw(key);
    } else {
        audiences_->publish(key, std::move(audience));
    }
}

void MulticastForwarder::refresh_needs(Part& part) {
    // What the configuration asks for comes first, where joins are limited.
    std::vector<IpAddress> groups = protocol_groups(part);
    for (const GroupRoutes::Route& route : part.routes) {
        groups.push_back(route.group);
    }
    for (const auto& [group, need] : part.intake.needs()) {
        groups.push_back(group);
    }
    if (part.upstream != nullptr) {
        for (const Part* const below : part.upstream->downstream_parts) {
            for (const auto& [group, listened] : below->downstream->listeners().groups()) {
                groups.push_back(group);
            }
        }
    }
    for (const IpAddress& group : groups) {
        part.intake.set(group, need_of(part, group));
    }
}

Intake::Need MulticastForwarder::need_of(const Part& part, const IpAddress& group) const {
    if (!is_routable_group(group)) {
        return {.is_joined = std::ranges::count(protocol_groups(part), group) != 0};
    }
    Intake::Need need;
    if (!group.is_ipv4() && !part.interface.has_address_in(Family::ipv6)) {
        return need;
    }
    for (const auto& route : std::ranges::equal_range(part.routes, group, {}, &GroupRoutes::Route::group)) {
        need.is_joined = true;
        if (!part.downstream) {  // where we are the router, and no host (RFC 4605 section 3)
            need.reported.add(interest_of(route));
        }
    }
    const Audience* const audience =
        part.upstream != nullptr ? audiences_->find(Audience::key_of(part.upstream->interface.id, group)) : nullptr;
    if (audience == nullptr) {
        return need;
    }
    // A downstream fabric may have senders too. Its own listeners' older reports, and queries, come in the group.
    for (const auto& [listening, interest] : audience->members) {
        if (listening == part.interface.id || partitions_allow(services_.tables, part.interface.id, listening)) {
            need.is_joined = true;
            if (!part.downstream) {
                need.reported.add(interest);
            }
        }
    }
    return need;
}

void MulticastForwarder::publish(const Part& part) {
    auto published = std::make_shared<GroupRoutes>();
    published->routes = part.routes;
    published->outlets = part.interface.link->group_outlets();
    published->stands_by = part.stands_by();
    if (part.upstream != nullptr) {
        const auto forwards = [&](Family family) {
            return !part.proxy_stands_by() && (!part.downstream || part.downstream->forwards(family));
        };
        published->proxy = GroupRoutes::Proxy{
            part.upstream->interface.id, audiences_, {forwards(Family::ipv4), forwards(Family::ipv6)}};
    }
    network_.change_duties(part.interface.id, [&](Duties& duties) { duties.group_routes = published; });
}

}  // namespace isthmus
