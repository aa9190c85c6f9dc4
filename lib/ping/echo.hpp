// The asking side of ICMP echo: requests, and the replies and errors that answer them.
#pragma once

#include <chrono>

#include "lib/net/ip_packet.hpp"

namespace isthmus::ping {

/// Of the IP packet, with no data.
constexpr std::uint16_t smallest_size(Family family) {
    return (family == Family::ipv4 ? sizeof(Ipv4Header) : sizeof(Ipv6Header)) + 8;
}

/// With the 56 bytes of data that other pings send.
constexpr std::uint16_t usual_size(Family family) {
    return smallest_size(family) + 56;
}

inline constexpr std::chrono::milliseconds longest_timeout{10'000};

struct Echo {
    IpAddress source;
    IpAddress destination;
    std::uint32_t token = 0;  // the identifier and the sequence number, which even the shortest error quotes
    std::uint16_t size = 0;   // of the IP packet
    bool dont_fragment = false;
};

/// The data differs from one token to the next, and has no period that a misplaced piece could hide in.
Buffer build_request(const Echo& echo);

/// The token of the request that this replies to, or that an ICMP error quotes.
std::optional<std::uint32_t> token_in(const IpPacket& packet);

struct Answer {
    enum class Kind : std::uint8_t { reply, corrupt, error };

    Kind kind{};
    std::string_view error;  // such as "host_unreachable"
    std::uint16_t mtu = 0;   // that a too-big names
};

/// Of a packet that has the echo's token.
Answer judge(const IpPacket& packet, const Echo& echo);

}  // namespace isthmus::ping
