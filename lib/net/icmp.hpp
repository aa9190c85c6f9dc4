// ICMP and ICMPv6: echo, and the errors that a router sends.
#pragma once

#include "lib/net/ip_packet.hpp"

namespace isthmus {

struct IcmpHeader {
    std::uint8_t type = 0;
    std::uint8_t code = 0;
    Be16 checksum;
    Be32 argument;
};

constexpr std::uint8_t echo_request_type(Family family) {
    return family == Family::ipv4 ? 8 : 128;
}

constexpr std::uint8_t echo_reply_type(Family family) {
    return family == Family::ipv4 ? 0 : 129;
}

enum class IcmpError : std::uint8_t {
    no_route,
    host_unreachable,
    prohibited,
    beyond_scope,
    port_unreachable,
    protocol_unreachable,
    too_big,
    time_exceeded,
};

/// False for errors about errors, later fragments, and packets to or from a group (RFC 1812 4.3.2.7, RFC 4443 2.4).
bool may_report(const IpPacket& offender);
/// The same, but IPv6 senders to a group are told too (RFC 4443 section 2.4).
bool may_report_too_big(const IpPacket& offender);

/// Quotes as much of the offender as fits the minimum MTU. `mtu` is for too_big.
Buffer build_icmp_error(IcmpError error, const IpPacket& offender, const IpAddress& source,
                        std::uint16_t identification, std::uint16_t mtu = 0);

bool is_echo_request(const IpPacket& packet);
Buffer build_echo_reply(const IpPacket& request, const IpAddress& source, std::uint16_t identification);

}  // namespace isthmus
