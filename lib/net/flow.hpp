#pragma once

#include "lib/base/hash.hpp"
#include "lib/net/headers.hpp"

namespace isthmus {

/// The ports of the segment at `offset`, for the protocols that begin with them.
inline std::uint32_t ports_of(IpProtocol protocol, Bytes packet, std::size_t offset) {
    static constexpr auto has_ports = [] {
        std::array<bool, 256> table{};
        for (const IpProtocol each : {IpProtocol::tcp, IpProtocol::udp, IpProtocol::sctp}) {
            table[static_cast<std::size_t>(each)] = true;
        }
        return table;
    }();
    return has_ports[static_cast<std::size_t>(protocol)] && offset + 4 <= packet.size()
               ? load<std::uint32_t>(&packet[offset])
               : 0;
}

/// The same for all packets of one flow, and for all fragments of one packet. Zero for what is not IP.
inline std::uint32_t flow_hash(EtherType type, Bytes packet) {
    if (const auto* ip = header_at<Ipv4Header>(packet); type == EtherType::ipv4 && ip != nullptr) {
        const std::uint64_t ports = ip->is_fragment() ? 0 : ports_of(ip->protocol, packet, ip->header_size());
        return mix(load<std::uint64_t>(&ip->source), ports << 8 | static_cast<std::uint8_t>(ip->protocol));
    }
    // The flow label is left out: Linux changes it in the middle of a TCP connection.
    if (const auto* ip = header_at<Ipv6Header>(packet); type == EtherType::ipv6 && ip != nullptr) {
        return mix(ip->destination.bytes, mix(ip->source.bytes, ports_of(ip->protocol, packet, sizeof *ip)));
    }
    return 0;
}

}  // namespace isthmus
