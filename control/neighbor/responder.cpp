#include "control/neighbor/responder.hpp"

#include <algorithm>

#include "control/log.hpp"
#include "control/neighbor/announcer.hpp"
#include "control/role.hpp"
#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/neighbor/message.hpp"

namespace isthmus {
namespace {

constexpr Duration warning_interval = std::chrono::seconds{10};
constexpr Duration longest_handover = std::chrono::milliseconds{500};
constexpr Duration calm_between_handovers = std::chrono::seconds{2};

std::optional<Station> own_station(const Ingress& ingress) {
    const std::vector<Station> own = ingress.interface.link->stations();
    const auto found = std::ranges::find(own, ingress.entry, &Station::entry);
    return found == own.end() ? std::nullopt : std::optional{*found};
}

std::optional<Station> sender_of(const Ingress& ingress, const Discovery& message) {
    return message.link ? std::optional{Station{*message.link, ingress.entry}} : std::nullopt;
}

}  // namespace

std::optional<Drop> Responder::on_arp(const Ingress& ingress, Bytes packet) {
    const Interface& interface = ingress.interface;
    const auto arp = parse_arp(packet, interface.link->type());
    const auto own = own_station(ingress);
    if (!arp || !own) {
        return arp ? Drop::stale_gid_entry : Drop::arp_malformed;
    }
    const Station sender{arp->sender_link, ingress.entry};
    if (!interface.link->reaches(sender)) {
        return Drop::source_unreachable;
    }
    if (interface.owns(arp->sender)) {
        return on_own_address(ingress, arp->sender, sender.address);
    }
    interface.link->on_heard(sender, ingress.source_lid);
    if (const Reception reception = roles_.hear(ingress, message_of(*arp)); reception.is_taken) {
        return reception.drop;
    }
    const bool is_request = arp->operation == Arp::Operation::request;
    const bool asks_for_us = is_request && interface.owns(arp->target);
    const bool known = neighbors_.hear({interface.id, arp->sender},
                                       {.station = sender,
                                        .creates = asks_for_us && interface.is_on_link(arp->sender),
                                        .confirms = !is_request && ingress.origin == Origin::link_unicast});
    if (asks_for_us) {
        interface.link->send_to(sender, EtherType::arp,
                                build_arp({Arp::Operation::reply, interface.link_address_for(arp->target, *own),
                                           arp->target, sender.address, arp->sender}));
    }
    return known || asks_for_us ? std::nullopt : std::optional{Drop::arp_not_for_us};
}

std::optional<Drop> Responder::on_discovery(const Ingress& ingress, const IpPacket& packet) {
    const Interface& interface = ingress.interface;
    const auto message = parse_discovery(packet, interface.link->type());
    const auto own = own_station(ingress);
    if (!message || !own) {
        return message ? Drop::stale_gid_entry : Drop::nd_malformed;
    }
    const auto sender = sender_of(ingress, *message);
    if (sender && !interface.link->reaches(*sender)) {
        return Drop::source_unreachable;
    }
    if (sender) {
        interface.link->on_heard(*sender, ingress.source_lid);
    }
    if (const Reception reception = roles_.hear(ingress, message_of(*message)); reception.is_taken) {
        return reception.drop;
    }
    if (message->type == Discovery::Type::solicitation) {
        return on_solicitation(ingress, *own, *message);
    }
    if (interface.owns(message->target)) {
        return on_own_address(ingress, message->target, message->link);
    }
    const bool known =
        neighbors_.hear({interface.id, message->target},
                        {.station = sender, .confirms = message->solicited, .overrides = message->overrides});
    return known ? std::nullopt : std::optional{Drop::nd_not_for_us};
}

std::optional<Drop> Responder::on_solicitation(const Ingress& ingress, const Station& own, const Discovery& request) {
    const Interface& interface = ingress.interface;
    if (!interface.owns(request.target) || interface.owns(request.source) ||
        (request.destination.is_multicast() && request.destination != solicited_node_group(request.target) &&
         request.destination != all_nodes)) {
        return Drop::nd_not_for_us;
    }
    const bool probes_for_duplicate = request.source.is_unspecified();
    const Buffer reply = build_discovery({.type = Discovery::Type::advertisement,
                                          .source = request.target,
                                          .destination = probes_for_duplicate ? all_nodes : request.source,
                                          .target = request.target,
                                          .link = interface.link_address_for(request.target, own),
                                          .router = !interface.is_underlay,
                                          .solicited = !probes_for_duplicate,
                                          .overrides = true});
    if (probes_for_duplicate) {
        interface.link->send_to_group(ingress.entry, all_nodes, EtherType::ipv6, reply);
    } else if (const auto sender = sender_of(ingress, request)) {
        neighbors_.hear({interface.id, request.source},
                        {.station = sender, .creates = interface.is_on_link(request.source)});
        interface.link->send_to(*sender, EtherType::ipv6, reply);
    } else if (const auto known = neighbors_.find({interface.id, request.source});
               known && interface.link->type() == LinkType::ipoib) {
        interface.link->send_to(*known, EtherType::ipv6, reply);  // its endpoint may be a connection
    } else {
        channel_.deliver(Destination::neighbor(interface.id, request.source), EtherType::ipv6, reply);
    }
    return std::nullopt;
}

// The next master's announcements may overtake its advertisement. Those of a second master go on.
bool Responder::may_be_handover(Instant now) {
    if (now - std::exchange(last_virtual_claim_, now) > calm_between_handovers) {
        first_virtual_claim_ = now;
    }
    return now - first_virtual_claim_ < longest_handover;
}

std::optional<Drop> Responder::on_own_address(const Ingress& ingress, const IpAddress& address,
                                              const std::optional<LinkAddress>& claimant) {
    const std::vector<Station> own = ingress.interface.link->stations();
    if (claimant && std::ranges::count(own, *claimant, &Station::address) != 0) {
        return Drop::own_multicast;
    }
    const Instant now = EventLoop::now();
    if (ingress.interface.find_virtual(address) != nullptr) {
        announcer_.answer_rival(ingress.interface.id);
        if (may_be_handover(now)) {
            return std::nullopt;
        }
    }
    if (now >= next_warning_) {
        next_warning_ = now + warning_interval;
        log::warning("{}: {} claims our address {}", ingress.interface.name,
                     claimant ? to_string(*claimant) : "another station", address);
    }
    return Drop::address_conflict;
}

}  // namespace isthmus
