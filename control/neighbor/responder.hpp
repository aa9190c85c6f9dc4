// Answers ARP and neighbour discovery, and learns from them. Each interface answers only for its own addresses, and
// through the GID entry that the request came by.
#pragma once

#include "control/ip/ingress.hpp"
#include "control/neighbor/neighbors.hpp"

namespace isthmus {

class Announcer;
class Role;
struct Discovery;

class Responder {
public:
    Responder(Channel& channel, Neighbors& neighbors, Announcer& announcer, Role& roles)
        : channel_(channel), neighbors_(neighbors), announcer_(announcer), roles_(roles) {}

    /// Each returns why the packet was of no use.
    std::optional<Drop> on_arp(const Ingress& ingress, Bytes packet);
    std::optional<Drop> on_discovery(const Ingress& ingress, const IpPacket& packet);

private:
    std::optional<Drop> on_solicitation(const Ingress& ingress, const Station& own, const Discovery& request);
    bool may_be_handover(Instant now);
    std::optional<Drop> on_own_address(const Ingress& ingress, const IpAddress& address,
                                       const std::optional<LinkAddress>& claimant);

    Channel& channel_;
    Neighbors& neighbors_;
    Announcer& announcer_;
    Role& roles_;
    Instant next_warning_;
    Instant first_virtual_claim_;
    Instant last_virtual_claim_;
};

}  // namespace isthmus
