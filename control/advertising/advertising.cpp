#include "control/advertising/advertising.hpp"

#include <algorithm>

#include "control/config/router_advertisements.hpp"
#include "control/ip/interface_settings.hpp"
#include "control/pacing.hpp"
#include "control/reload/settings.hpp"
#include "lib/base/random.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using Router = RouterAdvertising::Router;
using Settings = config::RouterAdvertisements;

/// Null if it holds none.
const VirtualAddress* virtual_link_local(const Interface& interface) {
    const auto found =
        std::ranges::find_if(interface.virtual_addresses, &IpAddress::is_link_local, &VirtualAddress::address);
    return found != interface.virtual_addresses.end() ? &*found : nullptr;
}

IpAddress own_link_local(const Interface& interface) {
    return std::ranges::find_if(interface.addresses, &IpAddress::is_link_local, &Prefix::address)->address;
}

RouterAdvertisement compose(const Interface& interface, const Settings& settings, const IpAddress& source) {
    RouterAdvertisement content{
        .source = source,
        .managed = settings.managed,
        .other_config = settings.other_config,
        .preference = settings.preference,
        .router_lifetime = settings.default_router ? settings.router_lifetime : std::chrono::seconds{},
        .autonomous = settings.autonomous,
        .valid_lifetime = settings.valid_lifetime,
        .preferred_lifetime = settings.preferred_lifetime,
        .dns_servers = settings.dns_servers,
        .dns_lifetime = std::max(Settings::intervals_in_a_lifetime * settings.interval, settings.router_lifetime)};
    if (settings.advertise_mtu && interface.link->mtu() >= ipv6_minimum_mtu) {
        content.mtu = interface.link->mtu();
    }
    for (const Prefix& own : interface.addresses) {
        if (!own.address.is_ipv4() && !own.address.is_link_local() && own != Prefix::host(own.address)) {
            content.prefixes.insert(own.network());
        }
    }
    return content;
}

void send(const Interface& interface, Router& router, const RouterAdvertisement& content) {
    for (const Station& own : interface.link->stations()) {
        for (const Buffer& packet :
             build_router_advertisements(content, interface.link_address_for(content.source, own))) {
            interface.link->send_to_group(own.entry, all_nodes, EtherType::ipv6, packet);
            ++router.advertisements;
        }
    }
}

void hand_over(Router& router) {
    if (const auto source = std::exchange(router.virtual_source, std::nullopt)) {
        router.advertiser.hand_over(*source);
    }
}

void hand_over_if_moved(const Interface& interface, Router& router) {
    const VirtualAddress* const held = router.virtual_source ? interface.find_virtual(*router.virtual_source) : nullptr;
    if (held == nullptr || held->is_leaving) {
        hand_over(router);
    }
}

void withdraw(const Interface& interface, Router& router) {
    if (const auto farewell = router.advertiser.withdraw(); farewell && interface.link->is_up()) {
        send(interface, router, *farewell);
    }
}

}  // namespace

RouterAdvertising::RouterAdvertising(EventLoop& loop, const Interfaces& interfaces)
    : interfaces_(interfaces), timer_(loop, [this] { on_timer(); }) {}

void RouterAdvertising::list_changes(const config::Config& running, const config::Config& next,
                                     ReloadReport& report) const {
    list_interface_changes(running, next, report, "router-advertisements", &config::Interface::router_advertisements);
}

void RouterAdvertising::apply(const config::Config& config) {
    const auto wanted = settings_by_id(config, interfaces_, &config::Interface::router_advertisements);
    for (auto& [id, router] : routers_) {
        if (!wanted.contains(id)) {
            hand_over_if_moved(interfaces_[id], router);
            withdraw(interfaces_[id], router);
            deadlines_.cancel(id);
        }
    }
    std::erase_if(routers_, [&](const auto& each) { return !wanted.contains(each.first); });
    for (const auto& [id, settings] : wanted) {
        const auto seed = static_cast<std::uint32_t>(random_seed());
        Router& router = routers_.try_emplace(id, Router{Advertiser{seed}}).first->second;
        router.settings = settings;
        follow(interfaces_[id], router);
    }
}

void RouterAdvertising::on_interface_change(const Interface& interface) {
    if (const auto router = routers_.find(interface.id); router != routers_.end()) {
        router->second.advertiser.repeat(EventLoop::now());
        follow(interface, router->second);
    }
}

// While an address is leaving, an advertisement would call the hosts back from the gateway that takes it.
void RouterAdvertising::follow(const Interface& interface, Router& router) {
    hand_over_if_moved(interface, router);
    const VirtualAddress* const shared = virtual_link_local(interface);
    if (!interface.link->is_up() || (shared != nullptr && shared->is_leaving)) {
        router.advertiser.pause();
    } else if (interface.stands_by) {
        withdraw(interface, router);
    } else {
        router.virtual_source = shared != nullptr ? std::optional{shared->address} : std::nullopt;
        const IpAddress source = router.virtual_source.value_or(own_link_local(interface));
        router.advertiser.offer(compose(interface, *router.settings, source), router.settings->interval,
                                EventLoop::now());
    }
    schedule(interface.id, router);
}

Reception RouterAdvertising::receive(const Ingress& ingress, const IpPacket& packet) {
    const Interface& interface = ingress.interface;
    const auto found = is_router_solicitation(packet) ? routers_.find(interface.id) : routers_.end();
    if (found == routers_.end() || !found->second.is_advertising() ||
        !(packet.destination == all_routers || interface.owns(packet.destination))) {
        return {};
    }
    if (!is_valid_router_solicitation(packet, interface.link->type())) {
        return Reception::taken(Drop::nd_malformed);
    }
    Router& router = found->second;
    ++router.solicitations;
    router.advertiser.on_solicitation(EventLoop::now());
    schedule(interface.id, router);
    return Reception::taken();
}

void RouterAdvertising::close() {
    for (auto& [id, router] : routers_) {
        hand_over(router);
        withdraw(interfaces_[id], router);
        deadlines_.cancel(id);
    }
    routers_.clear();
}

void RouterAdvertising::schedule(InterfaceId id, const Router& router) {
    if (const auto due = router.advertiser.next_deadline()) {
        deadlines_.set(id, *due);
    } else {
        deadlines_.cancel(id);
    }
    timer_.fire_at(deadlines_.earliest());
}

void RouterAdvertising::on_timer() {
    const Instant now = EventLoop::now();
    if (const auto id = deadlines_.take_due(now)) {
        Router& router = routers_.at(*id);
        for (const RouterAdvertisement& content : router.advertiser.expire(now)) {
            send(interfaces_[*id], router, content);
        }
        schedule(*id, router);
    }
    fire_paced(timer_, deadlines_.earliest(), now);
}

}  // namespace isthmus
