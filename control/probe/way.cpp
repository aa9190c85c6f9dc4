#include "control/probe/way.hpp"

#include <algorithm>

#include "control/host/host_stack.hpp"
#include "control/network.hpp"
#include "control/probe/group_way.hpp"
#include "dataplane/access/guard.hpp"
#include "dataplane/ip/equal_cost.hpp"
#include "dataplane/ip/partitions.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"
#include "lib/dhcp/relaying.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/net/flow.hpp"
#include "lib/net/ip_checks.hpp"

namespace isthmus {
namespace {

using Verdict = Fate::Verdict;

Fate dropped(Drop reason) {
    return {Verdict::drop, reason};
}

AddressKind classify(const IpAddress& address) {
    return address.is_ipv4() ? kind_of(address.ipv4()) : kind_of(address);
}

bool is_ospf_group(const IpAddress& address) {
    return std::ranges::any_of(std::array{"224.0.0.5", "224.0.0.6", "ff02::5", "ff02::6"},
                               [&](const char* group) { return IpAddress::parse(group) == address; });
}

/// With TCP it opens a connection, and with ICMP it is an echo request.
Buffer imagine_packet(const Question& question) {
    constexpr std::uint16_t payload_size = 20;
    const IpAddress source = question.source.value_or(IpAddress::unspecified(question.destination.family()));
    const IpProtocol icmp = source.is_ipv4() ? IpProtocol::icmp : IpProtocol::icmpv6;
    const IpProtocol protocol = question.protocol.value_or(icmp);
    const std::uint16_t echo_request = (source.is_ipv4() ? 8 : 128) << 8;
    Buffer packet;
    if (source.is_ipv4()) {
        append(packet, bytes_of(Ipv4Header{.total_length = sizeof(Ipv4Header) + payload_size,
                                           .protocol = protocol,
                                           .source = source.ipv4(),
                                           .destination = question.destination.ipv4()}));
    } else {
        append(packet, bytes_of(Ipv6Header{.payload_length = payload_size,
                                           .protocol = protocol,
                                           .source = source,
                                           .destination = question.destination}));
    }
    const UdpHeader ports{protocol == icmp ? echo_request : question.source_port, question.destination_port};
    append(packet, bytes_of(ports));
    packet.resize(packet.size() + payload_size - sizeof ports);
    return packet;
}

std::uint32_t hash_flow(const Question& question) {
    return flow_hash(ether_type_of(question.destination.family()), imagine_packet(question));
}

class Finder {
public:
    Finder(const Tables& tables, const Network& network, const Question& question)
        : tables_(tables), network_(network), question_(question), to_(question.destination) {}

    Result<Way> find();

private:
    Result<const Interface*> find_interface(const std::string& name) const;
    Result<> resolve_names();
    Result<> check_own_source() const;
    std::optional<Fate> admit();
    Fate admit_to_group();
    Fate screen(const Fate& beyond);
    Fate route();
    const NextHopGroup* look_up();
    const NextHopGroup* look_up_through_egress();
    Fate forward(std::span<const NextHop> hops);
    Fate search(std::span<const NextHop> sides);
    Way::Hop follow(const NextHop& next) const;

    auto routes_of_length(int length) const {
        const Prefix prefix = Prefix{to_, static_cast<std::uint8_t>(length)}.network();
        const auto [first, last] = network_.routes().all().equal_range({static_cast<std::uint16_t>(way_.vrf), prefix});
        return std::ranges::subrange{first, last};
    }

    const Tables& tables_;
    const Network& network_;
    const Question& question_;
    const IpAddress& to_;
    const Interface* ingress_ = nullptr;
    const Interface* egress_ = nullptr;
    Way way_;
};

Result<Way> Finder::find() {
    if (const Result<> sound = resolve_names().and_then([&] { return check_own_source(); }); !sound) {
        return failure_of(sound);
    }
    way_.source = question_.source;
    const auto early = admit();
    way_.fate = early ? *early : route();
    if (!early || to_.is_link_local()) {
        way_.fate = screen(way_.fate);
    }
    if (ingress_ == nullptr && !way_.source && !way_.hops.empty()) {
        way_.source = network_.interfaces().source_for(*way_.hops[way_.chosen.value_or(0)].interface, to_);
    }
    return way_;
}

/// Null for no name.
Result<const Interface*> Finder::find_interface(const std::string& name) const {
    return name.empty() ? Result<const Interface*>{nullptr} : network_.interfaces().named(name);
}

Result<> Finder::resolve_names() {
    const auto named = find_interface(question_.ingress.empty() ? question_.egress : question_.ingress);
    if (!named) {
        return failure_of(named);
    }
    (question_.ingress.empty() ? egress_ : ingress_) = *named;
    if (*named == nullptr && to_.is_link_local()) {
        return fail("{} is link-local, so name its interface", to_);
    }
    if (*named != nullptr && question_.vrf.empty()) {
        way_.vrf = (*named)->vrf;
        return {};
    }
    const std::string name = question_.vrf.empty() ? "default" : question_.vrf;
    const auto vrf = std::ranges::find_if(network_.vrfs(), [&](const auto& each) { return each.second == name; });
    if (vrf == network_.vrfs().end()) {
        return fail("there is no VRF {}; `isthmus show interfaces` names each interface's", quote(name));
    }
    way_.vrf = vrf->first;
    if (*named != nullptr && (*named)->vrf != way_.vrf) {
        return fail("interface {} is not in VRF {}", (*named)->name, name);
    }
    return {};
}

Result<> Finder::check_own_source() const {
    if (ingress_ != nullptr || !question_.source) {
        return {};
    }
    const IpAddress& source = *question_.source;
    if (source.is_link_local() && (egress_ == nullptr || !egress_->owns(source))) {
        return fail("the source {} is link-local, so name the interface that has it", source);
    }
    const auto has_it = [&](const Interface& each) { return each.vrf == way_.vrf && each.owns(source); };
    if (std::ranges::none_of(network_.interfaces(), has_it)) {
        return fail("the source {} is none of the gateway's addresses in this VRF", source);
    }
    return {};
}

/// As ip_input(), and Host::receive() for what is for the link alone. Nothing if the packet goes on to routing.
std::optional<Fate> Finder::admit() {
    using enum AddressKind;
    const AddressKind source = question_.source ? classify(*question_.source) : ordinary;
    const AddressKind destination = classify(to_);
    const Interface* const link = ingress_ != nullptr ? ingress_ : egress_;
    if (link != nullptr && !to_.is_ipv4() && !tables_.interface(link->id).ipv6) {
        return dropped(Drop::ipv6_disabled);
    }
    if (source == invalid || source == group || (source == unspecified && destination != group)) {
        return dropped(Drop::ip_bad_source);
    }
    if (destination == invalid || destination == unspecified) {
        return dropped(Drop::ip_bad_destination);
    }
    if (ingress_ != nullptr && tables_.interface(ingress_->id).duties.relays_dhcp && to_.is_limited_broadcast() &&
        question_.protocol == IpProtocol::udp && question_.destination_port == dhcp::server_port) {
        return Fate{Verdict::local};
    }
    if (destination == group) {
        return admit_to_group();
    }
    if (link != nullptr && to_.is_link_local() && link->owns(to_)) {
        return Fate{Verdict::local};
    }
    if (to_.is_link_local() && ingress_ != nullptr) {
        return dropped(Drop::not_for_us);
    }
    return std::nullopt;
}

Fate Finder::admit_to_group() {
    if (const auto fate = ingress_ != nullptr
                              ? follow_group(tables_, network_.interfaces(), *ingress_, question_, way_.hops)
                              : std::nullopt) {
        return screen(*fate);
    }
    const bool reaches_machine = ingress_ != nullptr && network_.host_stack().find(ingress_->id) != nullptr;
    if (question_.protocol == IpProtocol::ospf || (!question_.protocol && is_ospf_group(to_))) {
        return screen(reaches_machine && to_.is_multicast() ? Fate{Verdict::local} : dropped(Drop::not_forwarded));
    }
    const bool is_answered =
        ingress_ != nullptr && question_.protocol == IpProtocol::icmpv6 && (to_ == all_nodes || to_ == all_routers);
    return is_answered ? Fate{Verdict::local} : dropped(Drop::not_forwarded);
}

/// As ip_access(), which comes before routing. `beyond` is the fate of a packet that it lets in.
Fate Finder::screen(const Fate& beyond) {
    const InterfaceState* const from = ingress_ != nullptr ? &tables_.interface(ingress_->id) : nullptr;
    if (from == nullptr || !from->duties.guard) {
        return beyond;
    }
    const Guard& guard = *from->duties.guard;
    const std::optional<IpAddress>& source = question_.source;
    if (source && classify(*source) != AddressKind::link_local &&
        !guard.accepts_source(from->routes->find_either(*source), ingress_->id)) {
        way_.access_rule = guard.name_of(guard.by_reverse_path());
        return dropped(Drop::reverse_path);
    }
    if (!guard.list().rules.empty() && !(source && question_.protocol)) {
        return beyond.verdict == Verdict::drop ? beyond : Fate{Verdict::by_flow};
    }
    const Guard::Ground ground = guard.judge(parse_ip(imagine_packet(question_)).value());
    way_.access_rule = guard.name_of(ground);
    return guard.allows(ground) ? beyond : dropped(Drop::access_denied);
}

/// As ip_forward().
Fate Finder::route() {
    if (to_.is_link_local()) {
        return forward(std::array{NextHop{egress_->id}});
    }
    const NextHopGroup* group = look_up();
    const bool is_ours =
        group != nullptr && (group->kind == NextHopGroup::Kind::local || group->kind == NextHopGroup::Kind::broadcast);
    if (egress_ != nullptr && !is_ours) {
        group = look_up_through_egress();
    }
    if (group == nullptr) {
        return dropped(Drop::no_route);
    }
    switch (group->kind) {
    case NextHopGroup::Kind::local:
        return {Verdict::local};
    case NextHopGroup::Kind::broadcast:
        return dropped(Drop::not_forwarded);
    case NextHopGroup::Kind::blackhole:
        return dropped(Drop::route_blackhole);
    case NextHopGroup::Kind::unreachable:
        return dropped(Drop::route_unreachable);
    case NextHopGroup::Kind::prohibit:
        return dropped(Drop::route_prohibit);
    case NextHopGroup::Kind::forward:
    case NextHopGroup::Kind::search:
        break;
    }
    if (ingress_ != nullptr && (classify(to_) == AddressKind::link_local ||
                                classify(question_.source.value_or(to_)) == AddressKind::link_local)) {
        return dropped(Drop::beyond_scope);
    }
    return group->kind == NextHopGroup::Kind::search ? search(group->hops) : forward(group->hops);
}

/// Each hop says what becomes of the packet if its destination is found there.
Fate Finder::search(std::span<const NextHop> sides) {
    std::ranges::transform(sides, std::back_inserter(way_.hops), [&](const NextHop& side) { return follow(side); });
    return {Verdict::search};
}

// The workers' table decides. It keeps no prefixes, so the route that put the group there is looked for afterwards.
const NextHopGroup* Finder::look_up() {
    const RouteTable& table = ingress_ != nullptr ? *tables_.interface(ingress_->id).routes : tables_.vrfs.at(way_.vrf);
    const NextHopGroup* const group = table.find_either(to_);
    for (int length = Prefix::host(to_).length; group != nullptr && length >= 0; --length) {
        for (const auto& [key, route] : routes_of_length(length)) {
            if (route.published == group) {
                way_.prefix = key;
                way_.route = &route;
                return group;
            }
        }
    }
    return group;
}

// The route may be one that is not in use, so that a standby path can be tried.
const NextHopGroup* Finder::look_up_through_egress() {
    const auto rank = [](const Routes::Route& route) { return std::pair{route.published == nullptr, route.metric}; };
    way_.route = nullptr;
    for (int length = Prefix::host(to_).length; way_.route == nullptr && length >= 0; --length) {
        for (const auto& [key, route] : routes_of_length(length)) {
            if (route.hops->kind == NextHopGroup::Kind::forward &&
                std::ranges::count(route.hops->hops, egress_->id, &NextHop::interface) != 0 &&
                (way_.route == nullptr || rank(route) < rank(*way_.route))) {
                way_.prefix = key;
                way_.route = &route;
            }
        }
    }
    return way_.route != nullptr ? way_.route->hops : nullptr;
}

Fate Finder::forward(std::span<const NextHop> hops) {
    for (const NextHop& hop : hops) {
        if (egress_ == nullptr || hop.interface == egress_->id) {
            way_.hops.push_back(follow(hop));
        }
    }
    if (way_.hops.size() == 1 || ingress_ == nullptr || (question_.source && question_.protocol)) {
        way_.chosen = hop_of_flow(hash_flow(question_), way_.hops.size());
        return way_.hops[*way_.chosen].fate;
    }
    const bool differ = std::ranges::adjacent_find(way_.hops, std::not_equal_to{}, &Way::Hop::fate) != way_.hops.end();
    return differ ? Fate{Verdict::by_flow} : way_.hops.front().fate;
}

/// As the end of ip_forward(), and ip_output().
Way::Hop Finder::follow(const NextHop& next) const {
    const IpAddress neighbor = next.via.value_or(to_);
    const Endpoint* const endpoint = tables_.endpoints.find(Destination::neighbor(next.interface, neighbor));
    const std::uint16_t mtu = endpoint != nullptr ? endpoint->mtu : tables_.interface(next.interface).mtu;
    Way::Hop hop{&network_.interfaces()[next.interface], next.via, neighbor, mtu};

    const InterfaceState* const from = ingress_ != nullptr ? &tables_.interface(ingress_->id) : nullptr;
    const bool may_fragment = !question_.dont_fragment && (to_.is_ipv4() || from == nullptr);
    if (from != nullptr && !partitions_allow(tables_, ingress_->id, next.interface)) {
        hop.fate = dropped(Drop::partition_closed);
    } else if (from != nullptr && question_.hop_limit <= 1) {
        hop.fate = dropped(Drop::ttl_exceeded);
    } else if (mtu == 0) {
        hop.fate = dropped(Drop::interface_down);
    } else if (question_.size > mtu && !may_fragment) {
        hop.fate = dropped(Drop::too_big);
    } else {
        hop.fate = {endpoint != nullptr ? Verdict::forward : Verdict::resolve};
    }
    return hop;
}

}  // namespace

Result<Way> find_way(const Tables& tables, const Network& network, const Question& question) {
    return Finder{tables, network, question}.find();
}

}  // namespace isthmus
