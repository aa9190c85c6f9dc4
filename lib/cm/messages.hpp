// The connection manager's messages. The specification's "local" and "remote" are here the sender and the recipient.
#pragma once

#include <variant>

#include "lib/ib/adapter_name.hpp"
#include "lib/ib/link_codes.hpp"
#include "lib/ib/management.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::cm {

/// A communication ID: one end's name for a connection.
using Id = std::uint32_t;

/// Those that we give. A peer may give others.
enum class Reason : std::uint16_t {
    no_resources = 3,
    timeout = 4,
    unknown_id = 6,
    no_listener = 8,
    bad_transport = 9,
    stale = 10,
    bad_gid = 12,
    bad_lid = 13,
    bad_mtu = 26,
    consumer = 28,
};

/// What an MRA or a REJ is about.
enum class Subject : std::uint8_t { request, reply, other };

/// Stands in a path that does not know its LIDs.
inline constexpr Lid permissive_lid{0xffff};

struct Request {
    static constexpr std::uint16_t attribute = 0x10;
    static constexpr std::size_t private_size = 92;

    struct Path {
        Lid sender_lid;
        Lid recipient_lid;
        Gid sender_gid;
        Gid recipient_gid;
        std::uint32_t flow_label = 0;
        Rate rate;
        std::uint8_t traffic_class = 0;
        std::uint8_t hop_limit = 0;
        std::uint8_t service_level = 0;
        bool is_subnet_local = false;
    };

    std::uint64_t service = 0;
    Guid guid;
    Qpn qpn;
    Psn psn;  // the first that the sender expects
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t transport = 0;          // zero is RC
    std::uint8_t recipient_timeout = 0;  // codes: how long each may take to answer
    std::uint8_t sender_timeout = 0;
    std::uint8_t message_retries = 0;
    std::uint8_t ack_timeout = 0;
    std::uint8_t retry_count = 0;
    std::uint8_t rnr_retry_count = 0;
    std::uint8_t mtu_code = 0;
    Pkey pkey;
    Path path;  // the primary one
    Buffer private_data;
};

/// MRA: the answer will take a while.
struct Receipt {
    static constexpr std::uint16_t attribute = 0x11;

    Subject subject{};
    std::uint8_t timeout = 0;
};

struct Reject {
    static constexpr std::uint16_t attribute = 0x12;

    Subject subject{};
    Reason reason{};
    Guid guid;  // the sender's, with a timeout: it may not know the recipient's ID
};

struct Reply {
    static constexpr std::uint16_t attribute = 0x13;
    static constexpr std::size_t private_size = 196;

    Guid guid;
    Qpn qpn;
    Psn psn;
    std::uint8_t responder_resources = 0;
    std::uint8_t initiator_depth = 0;
    std::uint8_t ack_delay = 0;
    std::uint8_t failover = 1;  // not supported
    std::uint8_t rnr_retry_count = 0;
    Buffer private_data;
};

/// RTU.
struct Ready {
    static constexpr std::uint16_t attribute = 0x14;
};

struct DisconnectRequest {
    static constexpr std::uint16_t attribute = 0x15;

    Qpn recipient_qpn;
};

struct DisconnectReply {
    static constexpr std::uint16_t attribute = 0x16;
};

/// SIDR_REQ, which asks for a datagram service. Its request ID stands in the place of the sender's ID.
struct ServiceQuery {
    static constexpr std::uint16_t attribute = 0x17;

    std::uint64_t service = 0;
};

/// SIDR_REP. Likewise.
struct ServiceAnswer {
    static constexpr std::uint16_t attribute = 0x18;

    std::uint64_t service = 0;
    std::uint8_t status = 1;  // not supported
};

/// LAP.
struct AlternatePath {
    static constexpr std::uint16_t attribute = 0x19;
};

/// APR.
struct AlternatePathAnswer {
    static constexpr std::uint16_t attribute = 0x1a;

    std::uint8_t status = 2;  // not supported
};

struct Message {
    using Body = std::variant<Request, Receipt, Reject, Reply, Ready, DisconnectRequest, DisconnectReply, ServiceQuery,
                              ServiceAnswer, AlternatePath, AlternatePathAnswer>;

    std::uint64_t transaction = 0;
    Id sender = 0;
    Id recipient = 0;
    Body body;

    Message answer(Body with) const { return {transaction, recipient, sender, std::move(with)}; }
};

/// Private data must fit. It is padded with zeros, and its length is not sent.
Mad build(Message message);
std::optional<Message> parse(const Mad& mad);

std::string to_string(Reason reason);

}  // namespace isthmus::cm
