#include "control/neighbor/neighbors.hpp"

#include "lib/base/overloaded.hpp"
#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {

Neighbors::Neighbors(const Services& services, const Interfaces& interfaces)
    : interfaces_(interfaces), cache_({}, random_seed()), timer_(services.loop, [this] {
          const auto was_used = [&](const NeighborKey& key) {
              return interfaces_[key.interface].link->was_used(key.address);
          };
          apply(cache_.expire(EventLoop::now(), was_used));
      }) {}

void Neighbors::add_permanent(const NeighborKey& key, const Station& station) {
    apply(cache_.add_permanent(key, station, EventLoop::now()));
}

void Neighbors::forget(const NeighborKey& key) {
    apply(cache_.forget(key));
}

void Neighbors::forget(InterfaceId interface) {
    const auto& entries = cache_.entries();
    for (auto next = entries.lower_bound({interface, {}}); next != entries.end() && next->first.interface == interface;
         next = entries.lower_bound({interface, {}})) {
        forget(next->first);
    }
}

void Neighbors::resolve(const NeighborKey& key) {
    apply(cache_.resolve(key, EventLoop::now()));
}

bool Neighbors::hear(const NeighborKey& key, const NeighborCache::Claim& claim) {
    apply(cache_.hear(key, claim, EventLoop::now()));
    return cache_.entries().contains(key);
}

std::optional<Station> Neighbors::find(const NeighborKey& key) const {
    const auto known = cache_.entries().find(key);
    return known == cache_.entries().end() ? std::nullopt : known->second.station;
}

void Neighbors::apply(const NeighborCache::Actions& actions) {
    const Overloaded carry_out{
        [&](const NeighborCache::Solicit& request) { solicit(request); },
        [&](const NeighborCache::Install& found) {
            interfaces_[found.key.interface].link->install(found.key.address, found.station);
        },
        [&](const NeighborCache::Withdraw& lost) {
            if (on_withdraw) {
                on_withdraw(lost.key);
            }
            interfaces_[lost.key.interface].link->withdraw(lost.key.address);
        },
    };
    for (const NeighborCache::Action& action : actions) {
        std::visit(carry_out, action);
    }
    timer_.fire_at(cache_.next_deadline());
}

// A request carries our own link address, so each GID entry gets one of its own.
void Neighbors::solicit(const NeighborCache::Solicit& request) const {
    const Interface& interface = interfaces_[request.key.interface];
    const IpAddress& target = request.key.address;
    const auto source = interfaces_.source_for(interface, target);
    if (!source) {
        return;
    }
    const IpAddress group = target.is_ipv4() ? limited_broadcast : solicited_node_group(target);
    const EtherType type = target.is_ipv4() ? EtherType::arp : EtherType::ipv6;
    const ProxyMark mark = interface.duties.proxies_neighbors ? ProxyMark::gateway : ProxyMark::none;
    for (const Station& own : interface.link->stations()) {
        const Buffer packet =
            target.is_ipv4()
                ? build_arp({.sender_link = own.address, .sender = *source, .target = target, .mark = mark})
                : build_discovery({.source = *source,
                                   .destination = request.station ? target : group,
                                   .target = target,
                                   .link = own.address,
                                   .mark = mark});
        if (!request.station) {
            interface.link->send_to_group(own.entry, group, type, packet);
        } else if (request.station->entry == own.entry) {
            interface.link->send_to(*request.station, type, packet);
        }
    }
}

}  // namespace isthmus
