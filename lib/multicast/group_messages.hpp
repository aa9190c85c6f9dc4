// IGMP (RFC 3376, RFC 2236) and MLD (RFC 3810, RFC 2710) on the wire.
#pragma once

#include "lib/base/time.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus {

/// In one message of ours, so that it fits the smallest MTU.
inline constexpr std::size_t most_sources_sent = 64;

struct GroupQuery {
    std::optional<IpAddress> group;  // absent: all of them
    Duration longest_delay{};
    bool legacy = false;  // IGMPv2 or MLDv1, which have none of the rest
    std::vector<IpAddress> sources;
    bool spares_timers = false;  // the S flag
    unsigned robustness = 0;
    Duration interval{};
};

/// One record of a report.
struct GroupReport {
    /// The record types of IGMPv3 and MLDv2. Where sources are excluded, they count for nothing (RFC 5790).
    enum class Kind : std::uint8_t {
        current_sources = 1,
        current = 2,  // for every source
        leave = 3,    // for all but the listed sources
        join = 4,
        allow = 5,
        block = 6,
    };

    IpAddress group;
    Kind kind = Kind::current;
    bool legacy = false;
    std::vector<IpAddress> sources;
};

bool is_group_query(const IpPacket& packet);
std::optional<GroupQuery> parse_group_query(const IpPacket& packet);
IpAddress destination_of(const GroupQuery& query, Family family);
/// In the newer version.
Buffer build_group_query(const GroupQuery& query, const IpAddress& source);

bool is_group_report(const IpPacket& packet);
/// Nothing if any part is malformed. Records of unknown types are left out.
std::optional<std::vector<GroupReport>> parse_group_reports(const IpPacket& packet);
IpAddress destination_of(const GroupReport& report);
Buffer build_group_report(const GroupReport& report, const IpAddress& source);

}  // namespace isthmus
