#include "dataplane/ip/proxy_requests.hpp"

#include "dataplane/worker/worker.hpp"
#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/neighbor/message.hpp"

namespace isthmus {
namespace {

std::optional<NeighborMessage> message_in(const Packet& packet, LinkType link) {
    if (packet.type == EtherType::arp) {
        const auto arp = parse_arp(head_of(packet.mbuf), link);
        return arp ? std::optional{message_of(*arp)} : std::nullopt;
    }
    const auto ip = parse_ip(head_of(packet.mbuf));
    const auto discovery = ip ? parse_discovery(*ip, link) : std::nullopt;
    return discovery ? std::optional{message_of(*discovery)} : std::nullopt;
}

bool is_solicitation(const Admitted<Ipv6Header>& each) {
    const Bytes head = head_of(each.packet->mbuf);
    return each.ip->protocol == IpProtocol::icmpv6 && head.size() > sizeof(Ipv6Header) &&
           Discovery::Type{head[sizeof(Ipv6Header)]} == Discovery::Type::solicitation;
}

}  // namespace

EventClass class_of_resolution(const Worker& worker, const Packet& packet) {
    const InterfaceState& ingress = worker.tables().interface(packet.interface);
    const auto message = message_in(packet, ingress.is_ipoib ? LinkType::ipoib : LinkType::ethernet);
    if (!message || !message->asks() || message->subject.is_link_local()) {
        return EventClass::resolution;
    }
    const NextHopGroup* const route = ingress.routes->find_either(message->subject);
    return route != nullptr && route->kind == NextHopGroup::Kind::local ? EventClass::resolution
                                                                        : EventClass::proxy_request;
}

std::span<Admitted<Ipv6Header>> take_solicitations(Worker& worker, std::span<Admitted<Ipv6Header>> packets) {
    std::size_t kept = 0;
    for (const Admitted<Ipv6Header>& each : packets) {
        if (is_solicitation(each)) [[unlikely]] {
            ip_local(worker, *each.packet);
        } else {
            packets[kept++] = each;
        }
    }
    return packets.first(kept);
}

}  // namespace isthmus
