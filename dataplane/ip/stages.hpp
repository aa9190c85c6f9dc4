// The way of a packet between ports: ip_input -> ip_forward -> ip_output. Each stage takes a burst, and each packet
// leaves it for the next stage, the control thread, the hold queue or a drop counter.
#pragma once

#include "dataplane/port.hpp"

namespace isthmus {

/// Closes the gap that dropped packets have left in a burst, if there is one.
inline void keep(std::span<Packet> packets, std::size_t place, const Packet& packet) {
    if (&packets[place] != &packet) [[unlikely]] {
        packets[place] = packet;
    }
}

/// Checks headers, and takes out ARP and what is for the link alone.
void ip_input(Worker& worker, std::span<Packet> packets);

/// Routes. Takes out what is for the gateway's own addresses.
void ip_forward(Worker& worker, std::span<Packet> packets);

/// Finds each packet's neighbour, and passes the packet to that neighbour's port.
void ip_output(Worker& worker, std::span<const Packet> packets, std::span<const Destination> neighbors);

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
