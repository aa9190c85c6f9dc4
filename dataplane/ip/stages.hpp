// The way of a packet between ports: ip_input -> ip_forward -> ip_output. Each stage takes a burst, and each packet
// leaves it for the next stage, the control thread, the hold queue or a drop counter.
#pragma once

#include "dataplane/port.hpp"
#include "dataplane/tables/route_table.hpp"

namespace isthmus {

/// Checks headers, and takes out ARP and what is for the link alone. `trusted_flags` are those of an mbuf's receive
/// flags that describe this IP header, and not one that was around it.
void ip_input(Worker& worker, std::span<Packet> packets, std::uint64_t trusted_flags = 0);

/// A packet whose IP header has been checked.
template <class Header>
struct Admitted {
    const Packet* packet;
    Header* ip;
    const NextHopGroup* route;  // for ip_forward to find
};

struct InterfaceState;

/// Applies the access list of an interface that has one. Returns the packets that stay, in their order.
template <class Header>
std::span<Admitted<Header>> ip_access(Worker& worker, const InterfaceState& ingress,
                                      std::span<Admitted<Header>> packets);
/// One of either version, on any interface. True if it stays.
bool ip_access(Worker& worker, const Packet& packet);

/// Routes packets of one interface, all local or none. Takes out what is for the gateway's own addresses.
template <class Header>
void ip_forward(Worker& worker, std::span<Admitted<Header>> packets);
/// One of either version.
void ip_forward(Worker& worker, const Packet& packet);

struct Routed {
    const Packet* packet;
    const Endpoint* endpoint;  // if the route knows it
    MapEntry* candidate;       // for ip_output
    Destination neighbor;      // if it does not
};

/// Finds each packet's neighbour, and passes the packet to that neighbour's port.
void ip_output(Worker& worker, std::span<Routed> packets);

/// Forwards a packet for a group, or drops it. False, and the packet stays the caller's, if it is for the link alone or
/// its interface has no part in multicast forwarding.
bool ip_multicast(Worker& worker, const Packet& packet);

/// Gives an IP packet for the gateway itself to the control thread.
void ip_local(Worker& worker, const Packet& packet);

/// One packet, to a neighbour or a group. It is held if that is not in the tables.
void output(Worker& worker, const Packet& packet, const Destination& destination);
/// The same, but the packet stays the caller's if the destination is not in the tables.
bool try_output(Worker& worker, const Packet& packet, const Destination& destination);
void output(Worker& worker, const Packet& packet, const Endpoint& endpoint);

/// False, after rejecting the packet, if it may not be fragmented.
bool check_fragmentable(Worker& worker, const Packet& packet, std::uint16_t mtu);
void ip_fragment(Worker& worker, const Packet& packet, const Endpoint& endpoint);

}  // namespace isthmus
