// ARP and neighbour discovery in one form, by what they mean.
#pragma once

#include "lib/neighbor/proxy_mark.hpp"
#include "lib/net/ip_packet.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus {

struct Arp;
struct Discovery;

struct NeighborMessage {
    enum class Kind : std::uint8_t {
        request,
        probe,  // a request from a host that wants the address for itself
        answer,
        announcement,
    };

    Kind kind = Kind::request;
    IpAddress subject;                // the address that is asked for, or claimed
    IpAddress asker;                  // of a request or its answer; unspecified for a probe
    std::optional<LinkAddress> link;  // the sender's; only ND may lack it
    bool is_router = false;
    ProxyMark mark{};

    bool asks() const { return kind == Kind::request || kind == Kind::probe; }
    /// The address that its sender uses.
    const IpAddress& sender() const { return asks() ? asker : subject; }
};

NeighborMessage message_of(const Arp& arp);
NeighborMessage message_of(const Discovery& discovery);

/// It needs its `link`. Without `to` it is for everyone whom it concerns. An answer in ND is a proxy's, which does
/// not override the host's own (RFC 4861 section 7.2.8).
Buffer build_message(const NeighborMessage& message, const std::optional<LinkAddress>& to);
/// Where it goes without `to`. For ARP that is the limited broadcast.
IpAddress group_of(const NeighborMessage& message);

}  // namespace isthmus
