#include "lib/multicast/group_messages.hpp"

#include <algorithm>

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
    std::size_t address_size;

    std::size_t legacy_size() const { return group_offset + address_size; }
};

constexpr Dialect igmp{IpProtocol::igmp, 0x11, 0x22, 0x16, 0x17, 4, 4};
constexpr Dialect mld{IpProtocol::icmpv6, 130, 143, 131, 132, 8, 16};

constexpr std::size_t report_header_size = 8;
constexpr std::size_t record_header_size = 4;  // before its group
constexpr std::size_t query_tail_size = 4;     // between the group and the sources
constexpr std::uint8_t s_flag = 8;
constexpr std::uint8_t robustness_bits = 7;

const Dialect& dialect_of(const IpAddress& address) {
    return address.is_ipv4() ? igmp : mld;
}

// With its top bit set, the code is a floating-point number.
unsigned decode_delay(unsigned code, unsigned mantissa_bits) {
    const unsigned one = 1U << mantissa_bits;
    return code < 8 * one ? code : (one | code % one) << (code / one % 8 + 3);
}

// Rounds up, so that nobody gives up on us early.
unsigned encode_delay(std::int64_t value, unsigned mantissa_bits) {
    const unsigned one = 1U << mantissa_bits;
    unsigned code = std::min<std::int64_t>(value, 8 * one);
    while (code < 16 * one - 1 && decode_delay(code, mantissa_bits) < value) {
        ++code;
    }
    return code;
}

/// Nothing for an IPv4 address in the guise of IPv6.
std::optional<IpAddress> address_at(const std::uint8_t* bytes, const Dialect& dialect) {
    if (&dialect == &igmp) {
        return IpAddress::from_ipv4(load<Be32>(bytes));
    }
    const auto address = load<IpAddress>(bytes);
    return address.is_ipv4() ? std::nullopt : std::optional{address};
}

/// Nothing if there are fewer, or one is a group.
std::optional<std::vector<IpAddress>> sources_in(Bytes bytes, std::size_t count, const Dialect& dialect) {
    if (bytes.size() < count * dialect.address_size) {
        return std::nullopt;
    }
    std::vector<IpAddress> sources;
    for (std::size_t index = 0; index < count; ++index) {
        const auto source = address_at(&bytes[index * dialect.address_size], dialect);
        if (!source || source->is_multicast()) {
            return std::nullopt;
        }
        sources.push_back(*source);
    }
    return sources;
}

void append_addresses(Buffer& message, std::span<const IpAddress> addresses) {
    for (const IpAddress& address : addresses) {
        append(message, address.wire());
    }
}

Buffer wrap(Bytes message, const IpAddress& source, const IpAddress& destination) {
    return build_ip({.source = source,
                     .destination = destination,
                     .hop_limit = 1,
                     .traffic_class = network_control_class,
                     .router_alert = true},
                    dialect_of(destination).protocol, message);
}

std::optional<std::vector<GroupReport>> parse_records(Bytes message, const Dialect& dialect) {
    std::vector<GroupReport> reports;
    Bytes rest = message.subspan(report_header_size);
    const std::size_t fixed_size = record_header_size + dialect.address_size;
    for (unsigned left = load<Be16>(&message[6]).value(); left != 0; --left) {
        if (rest.size() < fixed_size) {
            return std::nullopt;
        }
        const GroupReport::Kind kind{rest[0]};
        const std::size_t count = load<Be16>(&rest[2]).value();
        const std::size_t size = fixed_size + count * dialect.address_size + 4 * rest[1];
        const auto group = address_at(&rest[record_header_size], dialect);
        auto sources = sources_in(rest.subspan(fixed_size), count, dialect);
        if (rest.size() < size || !group || !group->is_multicast() || !sources) {
            return std::nullopt;
        }
        if (kind >= GroupReport::Kind::current_sources && kind <= GroupReport::Kind::block) {
            reports.push_back({.group = *group, .kind = kind, .sources = std::move(*sources)});
        }
        rest = rest.subspan(size);
    }
    return reports;
}

}  // namespace

bool is_group_query(const IpPacket& packet) {
    const Dialect& dialect = dialect_of(packet.source);
    return packet.protocol == dialect.protocol && !packet.payload.empty() && packet.payload[0] == dialect.query;
}

std::optional<GroupQuery> parse_group_query(const IpPacket& packet) {
    const Bytes message = packet.payload;
    const Dialect& dialect = dialect_of(packet.source);
    const std::size_t offset = dialect.group_offset;
    const std::size_t legacy_size = dialect.legacy_size();
    GroupQuery query{.legacy = message.size() == legacy_size};
    if ((!query.legacy && message.size() < legacy_size + query_tail_size) || !packet.has_valid_message() ||
        packet.hop_limit != 1) {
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
    if (!query.legacy) {
        const Bytes tail = message.subspan(legacy_size);
        auto sources = sources_in(tail.subspan(query_tail_size), load<Be16>(&tail[2]).value(), dialect);
        if (!sources) {
            return std::nullopt;
        }
        query.sources = std::move(*sources);
        query.spares_timers = (tail[0] & s_flag) != 0;
        query.robustness = tail[0] & robustness_bits;
        query.interval = 1s * decode_delay(tail[1], 4);
    }
    return query;
}

IpAddress destination_of(const GroupQuery& query, Family family) {
    return query.group.value_or(family == Family::ipv4 ? IpAddress::from_ipv4(0xe0000001) : all_nodes);
}

Buffer build_group_query(const GroupQuery& query, const IpAddress& source) {
    const Dialect& dialect = dialect_of(source);
    Buffer message(dialect.group_offset);
    message[0] = dialect.query;
    if (source.is_ipv4()) {
        message[1] = encode_delay(query.longest_delay / 100ms, 4);
    } else {
        store(&message[4], Be16{static_cast<std::uint16_t>(encode_delay(query.longest_delay / 1ms, 12))});
    }
    append(message, query.group.value_or(IpAddress::unspecified(source.family())).wire());
    message.push_back((query.spares_timers ? s_flag : 0) | query.robustness);
    message.push_back(encode_delay(std::chrono::ceil<std::chrono::seconds>(query.interval).count(), 4));
    append(message, bytes_of(Be16{static_cast<std::uint16_t>(query.sources.size())}));
    append_addresses(message, query.sources);
    return wrap(message, source, destination_of(query, source.family()));
}

bool is_group_report(const IpPacket& packet) {
    const Dialect& dialect = dialect_of(packet.source);
    if (packet.protocol != dialect.protocol || packet.payload.empty() || packet.is_later_fragment) {
        return false;
    }
    const std::uint8_t type = packet.payload[0];
    return type == dialect.report || type == dialect.legacy_report || type == dialect.legacy_leave;
}

std::optional<std::vector<GroupReport>> parse_group_reports(const IpPacket& packet) {
    const Dialect& dialect = dialect_of(packet.source);
    const Bytes message = packet.payload;
    if (!packet.has_valid_message() || packet.hop_limit != 1) {
        return std::nullopt;
    }
    if (message[0] == dialect.report) {
        return parse_records(message, dialect);
    }
    const auto group =
        message.size() >= dialect.legacy_size() ? address_at(&message[dialect.group_offset], dialect) : std::nullopt;
    if (!group || !group->is_multicast()) {
        return std::nullopt;
    }
    const auto kind = message[0] == dialect.legacy_leave ? GroupReport::Kind::leave : GroupReport::Kind::current;
    return std::vector{GroupReport{.group = *group, .kind = kind, .legacy = true}};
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
        // One record.
        message = {dialect.report, 0, 0, 0, 0, 0, 0, 1, static_cast<std::uint8_t>(report.kind), 0};
        append(message, bytes_of(Be16{static_cast<std::uint16_t>(report.sources.size())}));
    }
    append(message, report.group.wire());
    append_addresses(message, report.sources);
    return wrap(message, source, destination_of(report));
}

}  // namespace isthmus
