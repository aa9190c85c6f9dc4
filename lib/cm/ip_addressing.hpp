// How rdma_cm names a connection's ends by IP address and port.
#pragma once

#include "lib/net/ip_packet.hpp"

namespace isthmus::cm {

/// In the port space of reliable connections, which rdma_cm calls TCP.
constexpr std::uint64_t ip_service_id(std::uint16_t port) {
    return std::uint64_t{0x0106} << 16 | port;
}

/// Begins a REQ's private data. The application's follows, and replies have no such header.
struct IpHeader {
    static constexpr std::size_t size = 36;

    IpAddress source;
    IpAddress destination;  // of the same family
    std::uint16_t source_port = 0;

    bool operator==(const IpHeader&) const = default;
};

Buffer build_ip_header(const IpHeader& header);
std::optional<IpHeader> parse_ip_header(Bytes private_data);

}  // namespace isthmus::cm
