// What workers and the control thread say to each other. A message that has an mbuf owns it.
#pragma once

#include <variant>

#include "dataplane/fabric/connection_news.hpp"
#include "dataplane/packet.hpp"
#include "lib/net/icmp.hpp"

namespace isthmus {

class AddressHandle;
class FabricPort;
class IbLabPort;
struct Endpoint;

namespace event {

/// A packet for the gateway itself.
struct Arrived {
    Packet packet;
};
/// A packet, already counted as dropped, whose sender is to be told.
struct Undeliverable {
    Packet packet;
    IcmpError error{};
    std::uint16_t mtu = 0;
};
/// The worker holds packets for a destination that is not in its tables.
struct Miss {
    Destination destination;
    bool is_from_scan = false;
};
/// A management datagram from a port's QP1.
struct MadArrived {
    rte_mbuf* mbuf = nullptr;
    const FabricPort* port = nullptr;
};
struct ConnectionChanged {
    const FabricPort* port = nullptr;
    ConnectionNews news;
};
/// The mbuf begins with a WorkResult, and the payload follows. It comes after the connection's first news.
struct WorkDone {
    rte_mbuf* mbuf = nullptr;
    const FabricPort* port = nullptr;
    Qpn qpn;
};
/// What the lab's switch says about a port.
struct LabStatusArrived {
    rte_mbuf* mbuf = nullptr;
    IbLabPort* port = nullptr;
};

/// A worker has stopped one of an adapter's queue pairs.
struct PortNews {};

}  // namespace event
using Event = std::variant<event::Arrived, event::Undeliverable, event::Miss, event::MadArrived,
                           event::LabStatusArrived, event::PortNews, event::ConnectionChanged, event::WorkDone>;

/// Each class has a rate limit of its own, so that a flood of one cannot starve another.
enum class EventClass : std::uint8_t {
    resolution,
    miss,
    rare_miss,
    own_miss,
    group_query,
    local,
    too_big,
    error,
    management,
    port_news,
    connection,
    routing,
    vrrp,
    dhcp,
    router_solicitation,
    proxy_request,
    group_report,
};
inline constexpr std::size_t event_class_count = static_cast<std::size_t>(EventClass::group_report) + 1;

namespace command {

/// Sends a packet by the routes of its interface's VRF.
struct Route {
    Packet packet;
};
/// Sends a packet to a neighbour or a group, resolving it if need be.
struct Deliver {
    Packet packet;
    Destination destination;
};
/// Sends a packet to an endpoint that need not be in any table.
struct Transmit {
    Packet packet;
    const Endpoint* endpoint = nullptr;
};
/// Sends a datagram that is not IPoIB.
struct PostSend {
    rte_mbuf* mbuf = nullptr;
    FabricPort* port = nullptr;
    const AddressHandle* handle = nullptr;
};
/// The answer to a miss: the destination is in the tables now, or it cannot be found.
struct Settled {
    Destination destination;
};

}  // namespace command
using Command = std::variant<command::Route, command::Deliver, command::Transmit, command::PostSend, command::Settled>;

}  // namespace isthmus
