// What a relay agent does to BOOTP and DHCP messages (RFC 1542 section 4), on Ethernet and on IPoIB (RFC 4390).
// It reads no options and changes none, so a client identifier of any form passes.
#pragma once

#include "lib/net/ip_packet.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus::dhcp {

inline constexpr std::uint16_t server_port = 67;
inline constexpr std::uint16_t client_port = 68;

struct Header {
    enum class Operation : std::uint8_t { request = 1, reply = 2 };
    static constexpr std::uint16_t broadcast_flag = 0x8000;

    Operation operation{};
    std::uint8_t hardware_type = 0;
    std::uint8_t hardware_size = 0;  // zero on IPoIB
    std::uint8_t hops = 0;
    Be32 transaction;
    Be16 seconds;
    Be16 flags;
    Be32 client_address;                              // ciaddr
    Be32 offered_address;                             // yiaddr
    Be32 next_server;                                 // siaddr
    Be32 relay_address;                               // giaddr
    std::array<std::uint8_t, 16> hardware_address{};  // chaddr
    std::array<std::uint8_t, 64> server_name{};
    std::array<std::uint8_t, 128> file{};
};
static_assert(sizeof(Header) == 236);

struct Message {
    Header header;
    Bytes options;

    bool is_request() const { return header.operation == Header::Operation::request; }
    /// Unspecified until it has passed a relay.
    IpAddress relay() const { return IpAddress::from_ipv4(header.relay_address); }
};

/// Servers and relays listen on the same port. The start of the packet is enough.
bool is_for_server_port(const IpPacket& packet);
/// Of a whole packet for that port. Nothing if it is malformed.
std::optional<Message> parse_message(const IpPacket& packet);

/// The request as it goes on from the relay with this address. Nothing if it has passed too many.
std::optional<Message> pass_on(Message request, const IpAddress& relay);

/// Where on the client's link a reply goes.
struct Recipient {
    IpAddress address;              // may be the limited broadcast
    std::optional<MacAddress> mac;  // of a client that cannot answer ARP yet
};
Recipient recipient_of(const Message& reply, LinkType link);

/// The IP packet: a request goes to the servers' port, and a reply to the clients'.
Buffer build_packet(const Message& message, const Envelope& envelope);

}  // namespace isthmus::dhcp
