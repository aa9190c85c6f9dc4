// What the messages of neighbour and router discovery have in common (RFC 4861 section 4.6, RFC 4391 section 9.3).
#pragma once

#include "lib/net/ip_packet.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus {

/// No router has passed on a packet that still has it.
inline constexpr std::uint8_t discovery_hop_limit = 255;
inline constexpr std::size_t discovery_option_unit = 8;

enum class DiscoveryOption : std::uint8_t { source_link = 1, target_link = 2, prefix = 3, mtu = 5, dns_servers = 25 };

/// False if any option is malformed. `address` is set if there is one of this type.
bool read_link_option(Bytes options, DiscoveryOption type, LinkType link, std::optional<LinkAddress>& address);
void append_link_option(Buffer& message, DiscoveryOption type, const LinkAddress& address);

Buffer build_discovery_packet(const IpAddress& source, const IpAddress& destination, Bytes message);

}  // namespace isthmus
