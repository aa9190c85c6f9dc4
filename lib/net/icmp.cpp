#include "lib/net/icmp.hpp"

#include <algorithm>

namespace isthmus {
namespace {

/// Where the two versions differ.
struct IcmpDialect {
    IpProtocol protocol;
    std::size_t longest_quote;
    std::array<IcmpHeader, 8> errors;  // in the order of IcmpError
};

constexpr IcmpDialect icmp4{IpProtocol::icmp,
                            576 - sizeof(Ipv4Header) - sizeof(IcmpHeader),
                            {{{3, 0}, {3, 1}, {3, 13}, {3, 13}, {3, 3}, {3, 2}, {3, 4}, {11, 0}}}};
constexpr IcmpDialect icmp6{IpProtocol::icmpv6,
                            ipv6_minimum_mtu - sizeof(Ipv6Header) - sizeof(IcmpHeader),
                            {{{1, 0}, {1, 3}, {1, 1}, {1, 2}, {1, 4}, {4, 1}, {2, 0}, {3, 0}}}};

const IcmpDialect& dialect_of(const IpPacket& packet) {
    return packet.family() == Family::ipv4 ? icmp4 : icmp6;
}

bool is_informational(const IpPacket& packet) {
    if (packet.payload.empty()) {
        return false;
    }
    const std::uint8_t type = packet.payload[0];
    if (packet.family() == Family::ipv6) {
        constexpr std::uint8_t redirect = 137;
        return type >= 128 && type != redirect;
    }
    return type == 0 || (type >= 8 && type <= 10) || (type >= 13 && type <= 18);
}

}  // namespace

bool may_report(const IpPacket& offender) {
    return offender.source.is_unicast() && offender.destination.is_unicast() &&
           // An IPv6 sender needs too-big for every fragment, or it would never learn the MTU from a short first one.
           (offender.is_later_fragment ? offender.family() == Family::ipv6
                                       : !offender.is_icmp() || is_informational(offender));
}

bool may_report_too_big(const IpPacket& offender) {
    IpPacket as_unicast = offender;
    if (offender.family() == Family::ipv6) {
        as_unicast.destination = offender.source;
    }
    return may_report(as_unicast);
}

Buffer build_icmp_error(IcmpError error, const IpPacket& offender, const IpAddress& source,
                        std::uint16_t identification, std::uint16_t mtu) {
    const IcmpDialect& dialect = dialect_of(offender);
    IcmpHeader header = dialect.errors.at(static_cast<std::size_t>(error));
    if (error == IcmpError::too_big) {
        header.argument = mtu;
    } else if (error == IcmpError::protocol_unreachable && offender.family() == Family::ipv6) {
        header.argument = offender.protocol_offset;
    }
    Buffer message(bytes_of(header).begin(), bytes_of(header).end());
    append(message, offender.whole.first(std::min(offender.whole.size(), dialect.longest_quote)));
    return build_ip({.source = source,
                     .destination = offender.source,
                     .traffic_class = network_control_class,
                     .identification = identification},
                    dialect.protocol, message);
}

bool is_echo_request(const IpPacket& packet) {
    return packet.is_icmp() && !packet.payload.empty() && packet.payload[0] == echo_request_type(packet.family());
}

Buffer build_echo_reply(const IpPacket& request, const IpAddress& source, std::uint16_t identification) {
    constexpr std::uint8_t dscp_bits = 0xfc;
    const IcmpDialect& dialect = dialect_of(request);
    Buffer message(request.payload.begin(), request.payload.end());
    message.at(0) = echo_reply_type(request.family());
    return build_ip({.source = source,
                     .destination = request.source,
                     .traffic_class = static_cast<std::uint8_t>(request.traffic_class & dscp_bits),
                     .identification = identification},
                    dialect.protocol, message);
}

}  // namespace isthmus
