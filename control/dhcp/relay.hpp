// Relays DHCPv4 between the clients on an interface and its servers. It keeps nothing of a message: a reply names its
// interface by the relay's address, so it may come at any time, and to either gateway of a pair.
#pragma once

#include "control/role.hpp"
#include "lib/dhcp/relaying.hpp"

namespace isthmus {

class Network;

class DhcpRelay final : public Role {
public:
    struct Server {
        IpAddress address;
        std::uint64_t requests = 0;
        std::uint64_t replies = 0;
    };
    /// The relay on one interface.
    struct Agent {
        IpAddress address;  // what it puts into giaddr now
        std::vector<Server> servers;
    };

    DhcpRelay(const Services& services, Network& network) : services_(services), network_(network) {}

    void list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const override;
    void apply(const config::Config& config) override;
    void on_interface_change(const Interface& interface) override;
    Reception receive(const Ingress& ingress, const IpPacket& packet) override;

    const std::map<InterfaceId, Agent>& agents() const { return agents_; }

private:
    void set_duty(const Interface& interface, bool relays);
    /// Null unless that is the address of one of our relays.
    const Interface* interface_named_by(std::size_t vrf, const IpAddress& relay) const;
    std::optional<Drop> on_request(const Interface& clients, const dhcp::Message& request);
    std::optional<Drop> on_reply(const Ingress& ingress, const IpPacket& packet, const dhcp::Message& reply);
    bool leads_to(const Interface& interface, const IpAddress& server) const;
    void deliver(const Interface& clients, const dhcp::Message& reply);
    Buffer wrap(const dhcp::Message& message, const IpAddress& source, const IpAddress& destination);

    Services services_;
    Network& network_;
    std::map<InterfaceId, Agent> agents_;
    /// By VRF and address. A virtual address stays in it when it has moved.
    std::map<std::pair<std::size_t, IpAddress>, InterfaceId> by_address_;
    std::uint16_t identification_ = 0;
};

}  // namespace isthmus
