// What a proxy says on a link. All but its answers to hosts carry the mark by which other gateways know it.
#pragma once

#include "control/neighbor/neighbors.hpp"
#include "lib/neighbor/message.hpp"
#include "lib/proxy/host_finder.hpp"

namespace isthmus {

class ProxySender {
public:
    ProxySender(Channel& channel, const Interfaces& interfaces, const Neighbors& neighbors)
        : channel_(channel), interfaces_(interfaces), neighbors_(neighbors) {}

    void ask(InterfaceId side, const IpAddress& host, bool is_direct) const;
    /// On a side where the host is not, so that it does not answer and stay known for that.
    void call_roll(InterfaceId side, const IpAddress& host) const;
    void answer(const HostFinder::Asker& asker, const IpAddress& host, bool is_router) const;
    void announce(InterfaceId side, const IpAddress& host, bool is_router) const;

private:
    NeighborMessage request_for(InterfaceId side, const IpAddress& host, ProxyMark mark) const;
    /// Through each GID entry, unless one is named.
    void send(InterfaceId side, NeighborMessage message, std::optional<GidIndex> entry = std::nullopt,
              const std::optional<LinkAddress>& to = std::nullopt) const;

    Channel& channel_;
    const Interfaces& interfaces_;
    const Neighbors& neighbors_;
};

}  // namespace isthmus
