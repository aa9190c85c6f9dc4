// ARP and neighbour discovery for other nodes, which only a proxy would answer.
#pragma once

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/messages.hpp"

namespace isthmus {

/// For any ARP or ND. Requests for other nodes' addresses have a class of their own, so that a scan, or the broadcasts
/// of thousands of hosts, leave room for the answers and for requests for our own.
EventClass class_of_resolution(const Worker& worker, const Packet& packet);

/// A host checks on a neighbour by a solicitation to its address, which must not be routed. Gives those to the
/// control thread, and returns the other packets.
std::span<Admitted<Ipv6Header>> take_solicitations(Worker& worker, std::span<Admitted<Ipv6Header>> packets);

}  // namespace isthmus
