// The proxy's answer to packets and misses.
#include "control/proxy/neighbor_proxy.hpp"

#include <algorithm>

#include "control/network.hpp"
#include "lib/base/overloaded.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using Kind = NeighborMessage::Kind;

// In hosts a millisecond. The answers to a catch-up must fit the workers' rate for ARP and ND.
constexpr unsigned catch_up_pace = 8;
constexpr unsigned roll_call_pace = 1;

}  // namespace

NeighborProxy::NeighborProxy(const Services& services, Network& network)
    : services_(services),
      network_(network),
      interfaces_(network.interfaces()),
      routes_(network.routes()),
      neighbors_(network.neighbors()),
      subnets_(services.tables, interfaces_),
      sender_(services.channel, interfaces_, neighbors_),
      groups_(services, interfaces_, subnets_),
      catch_up_(
          services.loop, finder_, catch_up_pace, [this](const HostKey& key) { catch_up(key); },
          [this] { announce_own_addresses(); }),
      roll_call_(
          services.loop, finder_, roll_call_pace,
          [this](const HostKey& key) {
              if (!subnets_.stands_by(*subnets_.find(key))) {
                  call_roll(key);
              }
          },
          [] {}),
      timer_(services.loop, [this] { carry_out(finder_.expire(EventLoop::now())); }) {
    neighbors_.on_withdraw = [this](const NeighborKey& neighbor) {
        const HostKey key = key_on(interfaces_[neighbor.interface], neighbor.address);
        if (const HostFinder::Host* const host = finder_.find(key);
            host != nullptr && host->side == neighbor.interface) {
            forget(key);
        }
    };
}

// Multicast forwarding needs the reports too, so they are not taken.
Reception NeighborProxy::receive(const Ingress& ingress, const IpPacket& packet) {
    if (sides_.contains(ingress.interface.id) && packet.family() == Family::ipv6 && is_group_report(packet)) {
        groups_.on_report(ingress.interface.id, packet);
    }
    return {};
}

Reception NeighborProxy::hear(const Ingress& ingress, const NeighborMessage& message) {
    const Interface& side = ingress.interface;
    if (!sides_.contains(side.id) || side.owns(message.sender())) {
        return {};
    }
    if (message.mark != ProxyMark::none && !sides_.at(side.id).answers_gateways) {
        return on_gateway(side, message);
    }
    const IpAddress& member = message.kind == Kind::probe ? message.subject : message.sender();
    if (!member.is_ipv4() && subnet_of_host(key_on(side, member), side.id) != nullptr) {
        groups_.on_member(side.id, solicited_node_group(member));
    }
    if (message.kind == Kind::answer && finder_.expects(key_on(side, message.subject), side.id)) {
        return on_answer(ingress, message);
    }
    const Reception claim = on_claim(side, message);
    if (!message.asks()) {
        return claim;
    }
    const Reception reception = on_request(ingress, message);
    if (reception.is_taken && message.link) {
        neighbors_.hear({side.id, message.asker}, {.station = Station{*message.link, ingress.entry}});
    }
    return reception;
}

void NeighborProxy::on_miss(const Destination& sought, bool is_from_scan) {
    const HostKey key{sought.vrf(), sought.address()};
    if (const SharedSubnet* const subnet = subnets_.find(key); subnet != nullptr && finder_.find(key) == nullptr) {
        seek(key, {.sides = subnet->sides, .is_from_scan = is_from_scan});
    }
    if (finder_.find(key) != nullptr || !finder_.is_searching(key)) {
        services_.channel.settle(sought);
    }
}

const SharedSubnet* NeighborProxy::subnet_of_host(const HostKey& key, InterfaceId side) const {
    const SharedSubnet* const subnet = subnets_.find(key);
    if (subnet == nullptr || !subnet->has(side)) {
        return nullptr;
    }
    const NextHopGroup* const route = services_.tables.vrfs.at(key.vrf).find_either(key.address);
    const bool is_host =
        route != nullptr && (route->kind == NextHopGroup::Kind::search ||
                             (route->kind == NextHopGroup::Kind::forward && finder_.find(key) != nullptr));
    return is_host ? subnet : nullptr;
}

bool NeighborProxy::is_at_home(const HostKey& key, InterfaceId side) const {
    const auto home = homes_.find(key);
    return home == homes_.end() || home->second.contains(side);
}

std::optional<Drop> NeighborProxy::objection_to(const HostKey& key, InterfaceId side) const {
    if (!is_at_home(key, side)) {
        return Drop::address_conflict;
    }
    // It would draw the traffic of a host that it may not even talk to.
    if (const HostFinder::Host* const host = finder_.find(key);
        host != nullptr && !subnets_.is_open(side, host->side)) {
        return Drop::partition_closed;
    }
    return finder_.host_count(side) >= sides_.at(side).max_hosts ? std::optional{Drop::proxy_full} : std::nullopt;
}

Reception NeighborProxy::on_request(const Ingress& ingress, const NeighborMessage& request) {
    const Interface& side = ingress.interface;
    const HostKey key = key_on(side, request.subject);
    const SharedSubnet* const subnet = subnets_.find(key);
    if (subnet == nullptr || !subnet->has(side.id) || side.owns(key.address) || subnets_.stands_by(*subnet)) {
        return {};
    }
    const HostFinder::Asker asker{{side.id, request.asker}, ingress.entry, request.link};
    const std::vector<InterfaceId> beyond = subnets_.beyond(*subnet, side.id);
    if (std::ranges::any_of(beyond, [&](InterfaceId other) { return interfaces_[other].owns(key.address); })) {
        answer(asker, key, true);
        return Reception::taken();
    }
    if (subnet_of_host(key, side.id) == nullptr) {
        return {};
    }
    // A host that probes may be the very one that was on another side a moment ago.
    return seek(key, {.sides = beyond, .sender = asker.key, .doubts = request.kind == Kind::probe, .asker = asker});
}

// The neighbour cache hears it afterwards, as any other answer.
Reception NeighborProxy::on_answer(const Ingress& ingress, const NeighborMessage& answer) {
    const InterfaceId side = ingress.interface.id;
    const HostKey key = key_on(ingress.interface, answer.subject);
    if (subnet_of_host(key, side) == nullptr) {
        return {};
    }
    if (const HostFinder::Host* const host = finder_.find(key); host == nullptr || host->side != side) {
        if (const auto objection = objection_to(key, side)) {
            return Reception::taken(objection);
        }
        if (answer.link) {
            neighbors_.hear({side, key.address}, {.station = Station{*answer.link, ingress.entry}, .creates = true});
        }
        if (!neighbors_.find({side, key.address})) {
            return answer.link ? Reception::taken(Drop::proxy_full) : Reception{};
        }
    }
    carry_out(finder_.on_answer(key, side, answer.is_router, EventLoop::now()));
    return {};
}

/// Its sender uses an address on this side. That is believed once it has answered for it.
Reception NeighborProxy::on_claim(const Interface& side, const NeighborMessage& message) {
    const HostKey key = key_on(side, message.sender());
    const HostFinder::Host* const host = finder_.find(key);
    const bool is_news = host != nullptr ? host->side != side.id : message.kind == Kind::announcement;
    if (!is_news || subnet_of_host(key, side.id) == nullptr) {
        return {};
    }
    // Anyone can name any sender, so unknown hosts that announce themselves get only the room that scans get.
    const Reception reception =
        seek(key, {.sides = {side.id}, .is_from_scan = true, .doubts = true, .announces = true});
    return neighbors_.find({side.id, key.address}) ? Reception{} : reception;
}

/// Another gateway's requests get no answer for a host, so that neither finds a host behind the other.
Reception NeighborProxy::on_gateway(const Interface& side, const NeighborMessage& message) {
    const bool is_roll_call = message.mark == ProxyMark::roll_call;
    if (message.asks() && !is_roll_call) {
        return {};
    }
    // It says that the host is on another side. Hosts that still send to a former master are told to come to us.
    const HostKey key = key_on(side, message.subject);
    const SharedSubnet* const subnet = subnet_of_host(key, side.id);
    if (subnet == nullptr) {
        return Reception::taken();
    }
    const HostFinder::Host* const host = finder_.find(key);
    std::vector<InterfaceId> others = subnet->sides;
    std::erase(others, side.id);
    return seek(key, {.sides = std::move(others),
                      .sender = NeighborKey{side.id, message.asker},
                      .doubts = host != nullptr && host->side == side.id,
                      .announces = is_roll_call && host == nullptr});
}

Reception NeighborProxy::seek(const HostKey& key, const HostFinder::Need& need) {
    const auto actions = finder_.seek(key, need, EventLoop::now());
    if (!actions) {
        return Reception::taken(Drop::proxy_busy);
    }
    carry_out(*actions);
    return Reception::taken();
}

void NeighborProxy::carry_out(const HostFinder::Actions& actions) {
    const Overloaded one{
        [&](const HostFinder::Ask& ask) {
            ++sides_.at(ask.side).requests;
            sender_.ask(ask.side, ask.key.address, ask.is_direct);
        },
        [&](const HostFinder::Found& found) { on_found(found); },
        [&](const HostFinder::Answer& due) { answer(due.asker, due.key, finder_.hosts().at(due.key).is_router); },
        [&](const HostFinder::Announce& due) {
            const HostFinder::Host& host = finder_.hosts().at(due.key);
            announce(*subnets_.find(due.key), due.key.address, host.side, host.is_router);
        },
        [&](const HostFinder::Ended& ended) {
            services_.channel.settle(Destination::sought(ended.key.vrf, ended.key.address));
        },
    };
    for (const HostFinder::Action& action : actions) {
        std::visit(one, action);
    }
    timer_.fire_at(finder_.next_deadline());
}

void NeighborProxy::on_found(const HostFinder::Found& found) {
    const auto& [vrf, address] = found.key;
    const InterfaceId side = finder_.hosts().at(found.key).side;
    routes_.add(vrf, Prefix::host(address), RouteType::proxied, 0, {NextHop{side}});
    if (found.former_side) {
        ++sides_.at(side).moves;
        routes_.remove(vrf, Prefix::host(address), RouteType::proxied, 0);
        neighbors_.forget({*found.former_side, address});
    }
}

// Much may have changed while the asker waited.
void NeighborProxy::answer(const HostFinder::Asker& asker, const HostKey& key, bool is_router) {
    const SharedSubnet& subnet = *subnets_.find(key);
    if (subnet.has(asker.key.interface) && !subnets_.stands_by(subnet)) {
        ++sides_.at(asker.key.interface).answers;
        sender_.answer(asker, key.address, is_router);
    }
}

void NeighborProxy::announce(const SharedSubnet& subnet, const IpAddress& address, InterfaceId home,
                             bool is_router) const {
    for (const InterfaceId side : subnet.sides) {
        if (subnets_.is_open(side, home) && !subnets_.gives_way(subnet)) {
            sender_.announce(side, address, is_router);
        }
    }
}

void NeighborProxy::forget(const HostKey& key) {
    routes_.remove(key.vrf, Prefix::host(key.address), RouteType::proxied, 0);
    finder_.forget(key);
}

}  // namespace isthmus
