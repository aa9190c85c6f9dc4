// IPv6 neighbour solicitations and advertisements (RFC 4861), on Ethernet and on IPoIB (RFC 4391 section 9.3).
#pragma once

#include "lib/neighbor/proxy_mark.hpp"
#include "lib/net/ip_packet.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus {

struct Discovery {
    enum class Type : std::uint8_t { solicitation = 135, advertisement = 136 };

    Type type = Type::solicitation;
    IpAddress source;
    IpAddress destination;
    IpAddress target;
    std::optional<LinkAddress> link;  // the source's in a solicitation, the target's in an advertisement
    bool router = false;
    bool solicited = false;
    bool overrides = false;
    ProxyMark mark{};
};

inline constexpr IpAddress all_nodes{{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
inline constexpr IpAddress all_routers{{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2}};

IpAddress solicited_node_group(const IpAddress& address);

/// A link-local address that depends on `identity` alone, and is never one that EUI-64 or a port GUID gives.
IpAddress stable_link_local(Bytes identity);

bool is_discovery(const IpPacket& packet);
/// Nothing unless it passes the checks of RFC 4861 section 7.1.
std::optional<Discovery> parse_discovery(const IpPacket& packet, LinkType link);
Buffer build_discovery(const Discovery& message);

}  // namespace isthmus
