// ARP for IPv4, on Ethernet (RFC 826) and on IPoIB (RFC 4391 section 9.2).
#pragma once

#include "lib/neighbor/proxy_mark.hpp"
#include "lib/net/ip_packet.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus {

struct Arp {
    enum class Operation : std::uint16_t { request = 1, reply = 2 };

    Operation operation = Operation::request;
    LinkAddress sender_link;
    IpAddress sender;                        // unspecified in a probe (RFC 5227)
    std::optional<LinkAddress> target_link;  // written in replies; never read
    IpAddress target;
    ProxyMark mark{};  // only in requests
};

/// Nothing unless it is well-formed for this type of link.
std::optional<Arp> parse_arp(Bytes packet, LinkType link);
Buffer build_arp(const Arp& arp);

}  // namespace isthmus
