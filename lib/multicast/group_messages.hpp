// The listener's side of IGMP (RFC 3376, RFC 2236) and MLD (RFC 3810, RFC 2710) on the wire.
#pragma once

#include "lib/base/time.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus {

struct GroupQuery {
    std::optional<IpAddress> group;  // absent: all of them
    Duration longest_delay{};
    bool legacy = false;  // IGMPv2 or MLDv1
};

struct GroupReport {
    /// The record types of IGMPv3 and MLDv2, for a listener that takes every source.
    enum class Kind : std::uint8_t { current = 2, leave = 3, join = 4 };

    IpAddress group;
    Kind kind = Kind::current;
    bool legacy = false;
};

bool is_group_query(const IpPacket& packet);
std::optional<GroupQuery> parse_group_query(const IpPacket& packet);

IpAddress destination_of(const GroupReport& report);
Buffer build_group_report(const GroupReport& report, const IpAddress& source);

}  // namespace isthmus
