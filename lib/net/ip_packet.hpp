// IP packets of either version, as the gateway's own stack reads and writes them. Not for the forwarding path.
#pragma once

#include <vector>

#include "lib/net/headers.hpp"

namespace isthmus {

using Buffer = std::vector<std::uint8_t>;

void append(Buffer& buffer, Bytes bytes);

struct IpPacket {
    Bytes whole;
    IpAddress source;
    IpAddress destination;
    std::uint8_t hop_limit = 0;
    std::uint8_t traffic_class = 0;
    IpProtocol protocol{};            // behind any extension headers
    std::size_t protocol_offset = 0;  // of the field that names it
    Bytes payload;
    bool is_fragment = false;
    bool is_later_fragment = false;  // so the payload does not begin with the protocol's header

    Family family() const { return source.family(); }
    bool is_icmp() const { return protocol == (source.is_ipv4() ? IpProtocol::icmp : IpProtocol::icmpv6); }
    /// Whether the payload is a whole ICMP, ICMPv6, IGMP, UDP or VRRP message with a correct checksum.
    bool has_valid_message() const;
};

/// Nothing if the packet is shorter than its headers say.
std::optional<IpPacket> parse_ip(Bytes packet);
/// From the start of a packet, which must hold the IP headers. `whole` and `payload` end where `head` does.
std::optional<IpPacket> parse_ip_head(Bytes head);

/// Whether it names an IPv6 extension header that the two above skip.
bool is_extension(IpProtocol protocol);

struct Envelope {
    IpAddress source;
    IpAddress destination;
    std::uint8_t hop_limit = 64;
    std::uint8_t traffic_class = 0;
    bool router_alert = false;
    std::uint16_t identification = 0;  // IPv4
};

/// DSCP CS6, which routers give their own control traffic.
inline constexpr std::uint8_t network_control_class = 0xc0;

/// Wraps an ICMP, ICMPv6, IGMP, UDP or VRRP message in an IP packet, and fills in the message's checksum.
Buffer build_ip(const Envelope& envelope, IpProtocol protocol, Bytes message);

/// Splits a packet of ours that has no extension headers, since in IPv6 only the source may. One that fits stays whole.
std::vector<Buffer> fragment_ipv6(Bytes packet, std::size_t mtu, std::uint32_t identification);

}  // namespace isthmus
