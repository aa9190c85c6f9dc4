#include "control/proxy/proxy_sender.hpp"

namespace isthmus {

void ProxySender::ask(InterfaceId side, const IpAddress& host, bool is_direct) const {
    const NeighborMessage request = request_for(side, host, ProxyMark::gateway);
    if (const auto known = is_direct ? neighbors_.find({side, host}) : std::nullopt) {
        send(side, request, known->entry, known->address);
    } else {
        send(side, request);
    }
}

void ProxySender::call_roll(InterfaceId side, const IpAddress& host) const {
    send(side, request_for(side, host, ProxyMark::roll_call));
}

// The mark is for an answer to a probe in ND, which everyone hears.
void ProxySender::answer(const HostFinder::Asker& asker, const IpAddress& host, bool is_router) const {
    const auto& [side, address] = asker.key;
    send(side,
         {.kind = NeighborMessage::Kind::answer,
          .subject = host,
          .asker = address,
          .is_router = is_router,
          .mark = address.is_unspecified() ? ProxyMark::gateway : ProxyMark::none},
         asker.entry, asker.link);
}

void ProxySender::announce(InterfaceId side, const IpAddress& host, bool is_router) const {
    send(side, {.kind = NeighborMessage::Kind::announcement,
                .subject = host,
                .is_router = is_router,
                .mark = ProxyMark::gateway});
}

NeighborMessage ProxySender::request_for(InterfaceId side, const IpAddress& host, ProxyMark mark) const {
    // Each side has an address in the subnet.
    return {.subject = host, .asker = interfaces_[side].source_for(host).value(), .mark = mark};
}

void ProxySender::send(InterfaceId side, NeighborMessage message, std::optional<GidIndex> entry,
                       const std::optional<LinkAddress>& to) const {
    Link& link = *interfaces_[side].link;
    const EtherType type = message.subject.is_ipv4() ? EtherType::arp : EtherType::ipv6;
    // On a fabric each solicited-node group would need a join, which a scan must not cause. A roll call is for
    // gateways, which a switch may not know as members.
    const bool is_broadcast =
        message.asks() && (link.type() == LinkType::ipoib || message.mark == ProxyMark::roll_call);
    for (const Station& own : link.stations()) {
        if (link.mtu() == 0 || (entry && own.entry != *entry)) {
            continue;
        }
        message.link = own.address;
        const Buffer packet = build_message(message, to);
        if (to) {
            link.send_to({*to, own.entry}, type, packet);
        } else if (message.kind == NeighborMessage::Kind::answer && !message.asker.is_unspecified()) {
            channel_.deliver(Destination::neighbor(side, message.asker), type, packet);
        } else {
            link.send_to_group(own.entry, is_broadcast ? limited_broadcast : group_of(message), type, packet);
        }
    }
}

}  // namespace isthmus
