// The gateway as an IP host: it answers echo requests, and tells senders why their packets went nowhere.
#pragma once

#include "control/neighbor/responder.hpp"
#include "lib/base/pace.hpp"
#include "lib/net/icmp.hpp"

namespace isthmus {

class HostStack;
class Pinger;

class Host {
public:
    Host(Channel& channel, const Tables& tables, const Interfaces& interfaces, const Neighbors& neighbors,
         Responder& responder, Pinger& pinger, const HostStack& machine)
        : channel_(channel),
          tables_(tables),
          interfaces_(interfaces),
          neighbors_(neighbors),
          responder_(responder),
          pinger_(pinger),
          machine_(machine) {}

    /// Returns why the packet was of no use.
    std::optional<Drop> receive(const Ingress& ingress, const IpPacket& packet);
    void report(const Ingress& ingress, const IpPacket& offender, IcmpError error, std::uint16_t mtu);

private:
    std::optional<Drop> on_echo_request(const Ingress& ingress, const IpPacket& request);
    void refuse(const Ingress& ingress, const IpPacket& packet);
    void reply(const Ingress& ingress, const IpAddress& to, Bytes packet);
    std::uint16_t mtu_towards(const Ingress& ingress, const IpAddress& neighbor) const;
    std::optional<Station> next_station(const Interface& interface, const IpAddress& to) const;
    void send_back(const Ingress& ingress, const IpAddress& to, Bytes packet);

    Channel& channel_;
    const Tables& tables_;
    const Interfaces& interfaces_;
    const Neighbors& neighbors_;
    Responder& responder_;
    Pinger& pinger_;
    const HostStack& machine_;
    std::uint16_t identification_ = 0;
    Pace<1000, 50> refusals_;  // what workers allow for errors about packets in transit
};

}  // namespace isthmus
