// Forwards multicast by static routes, and as an IGMP and MLD proxy (RFC 4605): decides what each interface has to
// receive, and keeps the workers' tables.
#pragma once

#include "control/multicast/downstream.hpp"
#include "control/multicast/intake.hpp"
#include "control/role.hpp"
#include "dataplane/tables/group_routes.hpp"

namespace isthmus {

class Network;

class MulticastForwarder final : public Role, public Downstream::Watcher {
public:
    /// An interface that the configuration names.
    struct Part {
        Part(EventLoop& loop, const Interface& of) : interface(of), intake(loop, of) {}

        const Interface& interface;
        Intake intake;
        std::vector<GroupRoutes::Route> routes;  // of what arrives here, sorted by group
        Part* upstream = nullptr;                // of its proxy; perhaps itself
        std::vector<Part*> downstream_parts;     // if it is upstream
        std::unique_ptr<Downstream> downstream;  // if it is that
        std::vector<IpAddress> deciding;         // an address of each failover group whose master forwards here

        /// It has virtual addresses, and holds none of the deciding ones.
        bool stands_by() const;
        /// A proxy does so as a whole if its upstream interface does.
        bool proxy_stands_by() const { return stands_by() || (upstream != nullptr && upstream->stands_by()); }
    };

    MulticastForwarder(const Services& services, Network& network) : services_(services), network_(network) {}

    void list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const override;
    void apply(const config::Config& config) override;
    void on_interface_change(const Interface& interface) override;
    Reception receive(const Ingress& ingress, const IpPacket& packet) override;
    void close() override;

    const std::map<InterfaceId, Part>& parts() const { return parts_; }

private:
    void on_listeners_change(InterfaceId interface, const IpAddress& group) override;
    void on_election(InterfaceId interface) override { publish(parts_.at(interface)); }

    std::set<InterfaceId> assign_parts(const config::Config& config);
    void retire(Part& part);
    void publish_audience(const Part& upstream, const IpAddress& group);
    void refresh_needs(Part& part);
    Intake::Need need_of(const Part& part, const IpAddress& group) const;
    void publish(const Part& part);

    Services services_;
    Network& network_;
    std::map<InterfaceId, Part> parts_;
    std::shared_ptr<DestinationTable<Audience>> audiences_;  // of all proxies; null without any
    bool is_closed_ = false;
};

}  // namespace isthmus
