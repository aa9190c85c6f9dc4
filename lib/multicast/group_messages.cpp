#include "lib/multicast/group_messages.hpp"

#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

/// Where IGMP and MLD differ.
struct Dialect {
    IpProtocol protocol;
    std::uint8_t query;
    std::uint8_t report;
    std::uint8_t legacy_report;
    std::uint8_t legacy_leave;
    std::size_t group_offset;  // in queries and legacy messages
};

constexpr Dialect igmp{IpProtocol::igmp, 0x11, 0x22, 0x16, 0x17, 4};
constexpr Dialect mld{IpProtocol::icmpv6, 130, 143, 131, 132, 8};

const Dialect& dialect_of(const IpAddress& address) {
    return address.is_ipv4() ? igmp : mld;
}

// With its top bit set, the code is a floating-point number.
unsigned decode_delay(unsigned code, unsigned mantissa_bits) {
    const unsigned one = 1U << mantissa_bits;
    return code < 8 * one ? code : (one | code % one) << (code / one % 8 + 3);
}

}  // namespace

bool is_group_query(const IpPacket& packet) {
    const Dialect& dialect = dialect_of(packet.source);
    return packet.protocol == dialect.protocol && !packet.payload.empty() && packet.payload[0] == dialect.query;
}

std::optional<GroupQuery> parse_group_query(const IpPacket& packet) {
    const Bytes message = packet.payload;
    const std::size_t offset = dialect_of(packet.source).group_offset;
    const std::size_t legacy_size = offset + packet.source.wire().size();
    GroupQuery query{.legacy = message.size() == legacy_size};
    if ((!query.legacy && message.size() < legacy_size + 4) || !packet.has_valid_message() || packet.hop_limit != 1) {
        return std::nullopt;
    }
    // Neither can have been routed here (RFC 3376 section 9.1, RFC 3810 section 5.1.14).
    if (!(packet.family() == Family::ipv4 ? packet.destination.is_multicast() : packet.source.is_link_local())) {
        return std::nullopt;
    }
    IpAddress group;
    if (packet.family() == Family::ipv4) {
        group = IpAddress::from_ipv4(load<Be32>(&message[offset]));
        query.longest_delay = 100ms * (query.legacy ? message[1] : decode_delay(message[1], 4));
    } else {
        group = load<IpAddress>(&message[offset]);
        const unsigned code = load<Be16>(&message[4]).value();
        query.longest_delay = 1ms * (query.legacy ? code : decode_delay(code, 12));
    }
    if (!group.is_unspecified()) {
        query.group = group;
    }
    return query;
}

IpAddress destination_of(const GroupReport& report) {
    if (report.legacy && report.kind != GroupReport::Kind::leave) {
        return report.group;
    }
    // Both versions use group 2 for all routers, and 22 for those that speak the newer protocol.
    IpAddress routers = report.group.is_ipv4() ? IpAddress::from_ipv4(0xe0000002) : all_routers;
    routers.bytes.back() = report.legacy ? 2 : 22;
    return routers;
}

Buffer build_group_report(const GroupReport& report, const IpAddress& source) {
    const Dialect& dialect = dialect_of(report.group);
    Buffer message;
    if (report.legacy) {
        message.resize(dialect.group_offset);
        message[0] = report.kind == GroupReport::Kind::leave ? dialect.legacy_leave : dialect.legacy_report;
    } else {
        // One record, with no sources.
        message = {dialect.report, 0, 0, 0, 0, 0, 0, 1, static_cast<std::uint8_t>(report.kind), 0, 0, 0};
    }
    append(message, report.group.wire());
    return build_ip({.source = source,
                     .destination = destination_of(report),
                     .hop_limit = 1,
                     .traffic_class = network_control_class,
                     .router_alert = true},
                    dialect.protocol, message);
}

}  // namespace isthmus
