// ARP and neighbour discovery that may be for the hosts of a shared subnet.
#pragma once

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/messages.hpp"

namespace isthmus {

/// For any ARP or ND. Requests for other nodes' addresses have a class of their own where they are proxied, so that a
/// scan leaves room for the answers, and for requests for our own.
EventClass class_of_resolution(const Worker& worker, const Packet& packet);

/// A host checks on a neighbour by a solicitation to its address, which must not be routed. Gives those to the
/// control thread, and returns the other packets.
std::span<Admitted<Ipv6Header>> take_solicitations(Worker& worker, std::span<Admitted<Ipv6Header>> packets);

}  // namespace isthmus
