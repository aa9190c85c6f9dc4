#include "control/probe/pinger.hpp"

#include <algorithm>

#include "lib/base/format.hpp"
#include "lib/base/random.hpp"

namespace isthmus {
namespace {

using Verdict = Fate::Verdict;

/// `hop` is null if it did not get that far.
void mark_not_sent(Pinger::Outcome& outcome, Drop reason, const Way::Hop* hop) {
    outcome.kind = Pinger::Outcome::Kind::not_sent;
    outcome.reason = name_of(reason);
    if (hop != nullptr && reason == Drop::too_big) {
        outcome.mtu = hop->mtu;
        outcome.description = fmt::format("The MTU to {} on {} is {}.", hop->neighbor, hop->interface->name, hop->mtu);
    } else if (hop != nullptr && reason == Drop::interface_down) {
        outcome.description = fmt::format("{} is down: {}.", hop->interface->name, hop->interface->link->problem());
    } else if (hop != nullptr && reason == Drop::unresolved) {
        outcome.description = fmt::format("{} on {} is not resolved.", hop->neighbor, hop->interface->name);
    } else {
        outcome.description = describe(reason);
    }
}

// A worker fragments IPv4. Only the source may fragment IPv6, before it knows the endpoint if need be.
std::vector<Buffer> packets_for(const ping::Echo& echo, const Way& way) {
    Buffer request = ping::build_request(echo);
    if (echo.destination.is_ipv4() || echo.dont_fragment) {
        return {std::move(request)};
    }
    if (!way.chosen) {
        return fragment_ipv6(request, ipv6_minimum_mtu, echo.token);
    }
    const Way::Hop& hop = way.hops[*way.chosen];
    const std::uint16_t mtu = hop.fate.verdict == Verdict::forward ? hop.mtu : hop.interface->link->safe_mtu();
    // We keep no path MTUs, so fragments that pass a router have the size that is sure to get through.
    const bool needs_minimum = mtu < ipv6_minimum_mtu || (hop.via && request.size() > mtu);
    return fragment_ipv6(request, needs_minimum ? ipv6_minimum_mtu : mtu, echo.token);
}

/// A packet whose destination is sought is routed as if from this interface. Every side is open to an Ethernet one.
InterfaceId start_of_search(const Way& way) {
    return std::ranges::min(way.hops, {},
                            [](const Way::Hop& hop) { return hop.interface->link->type() == LinkType::ipoib; })
        .interface->id;
}

}  // namespace

Pinger::Pinger(const Services& services, const Network& network)
    : services_(services), network_(network), next_token_(random_seed()), timer_(services.loop, [this] { expire(); }) {}

Result<> Pinger::send(const Question& question, Duration patience, Report report) {
    const auto way = find_way(services_.tables, network_, question);
    if (!way) {
        return failure_of(way);
    }
    if (way->fate.verdict == Verdict::local) {
        return fail("{} is the gateway's own address", question.destination);
    }
    const Way::Hop* const hop = way->chosen ? &way->hops[*way->chosen] : nullptr;
    Outcome outcome{.interface = hop != nullptr ? hop->interface->name : "", .source = way->source};
    if (way->fate.reason) {
        mark_not_sent(outcome, *way->fate.reason, hop);
        report(outcome);
        return {};
    }
    if (!way->source) {
        return fail("the VRF has no address from which to reach {}", question.destination);
    }
    if (open_.size() == most_open) {
        return fail("{} probes are waiting for their replies, which is the limit; try again", most_open);
    }
    const ping::Echo echo{*way->source, question.destination, next_token_++, question.size, question.dont_fragment};
    const std::vector<Buffer> packets = packets_for(echo, *way);
    const Instant now = EventLoop::now();
    const EtherType type = ether_type_of(echo.destination.family());
    for (const Buffer& packet : packets) {
        if (hop != nullptr) {
            services_.channel.deliver(Destination::neighbor(hop->interface->id, hop->neighbor), type, packet);
        } else {
            services_.channel.route(start_of_search(*way), type, packet);
        }
    }
    open_.emplace(echo.token, Probe{question, echo, way->vrf, way->fate.verdict != Verdict::forward, now,
                                    std::move(outcome), std::move(report)});
    deadlines_.set(echo.token, now + patience);
    timer_.fire_at(deadlines_.earliest());
    return {};
}

bool Pinger::take(const Interface& ingress, const IpPacket& packet) {
    const auto token = open_.empty() ? std::nullopt : ping::token_in(packet);
    const auto found = token ? open_.find(*token) : open_.end();
    if (found == open_.end() || found->second.vrf != ingress.vrf || found->second.echo.source != packet.destination) {
        return false;
    }
    Probe probe = std::move(open_.extract(found).mapped());
    deadlines_.cancel(*token);
    Outcome& outcome = probe.outcome;
    outcome.time = EventLoop::now() - probe.sent_at;
    const ping::Answer answer = ping::judge(packet, probe.echo);
    using Kind = Outcome::Kind;
    constexpr std::array kinds{Kind::reply, Kind::corrupt, Kind::icmp_error};
    outcome.kind = kinds.at(static_cast<std::size_t>(answer.kind));
    outcome.reason = answer.error;
    outcome.mtu = answer.mtu;
    outcome.from = packet.source;
    outcome.hop_limit = packet.hop_limit;
    probe.report(outcome);
    return true;
}

void Pinger::expire() {
    while (const auto token = deadlines_.take_due(EventLoop::now())) {
        Probe probe = std::move(open_.extract(*token).mapped());
        find_cause(probe);
        probe.report(probe.outcome);
    }
    timer_.fire_at(deadlines_.earliest());
}

// Workers say nothing when they drop a packet of the gateway's own, but the tables show whether it can have left.
void Pinger::find_cause(Probe& probe) const {
    const auto way = find_way(services_.tables, network_, probe.question);
    if (way && way->fate.verdict == Verdict::search) {
        mark_not_sent(probe.outcome, Drop::unresolved, nullptr);
    }
    if (!way || !way->chosen) {
        return;
    }
    const Way::Hop& hop = way->hops[*way->chosen];
    if (!hop.interface->link->is_up()) {
        mark_not_sent(probe.outcome, Drop::interface_down, &hop);
    } else if (probe.was_held && hop.fate.verdict != Verdict::forward) {
        mark_not_sent(probe.outcome, hop.fate.reason.value_or(Drop::unresolved), &hop);
    }
}

}  // namespace isthmus
