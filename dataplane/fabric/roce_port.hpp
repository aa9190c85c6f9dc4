#pragma once

#include "dataplane/ethernet/ethernet_port.hpp"
#include "dataplane/fabric/soft_transport.hpp"

namespace isthmus {

/// The software transport in RoCEv1 and RoCEv2 framing. Frames that are not RoCE go to the underlay's own interfaces.
class RocePort final : public SoftTransport {
public:
    RocePort(EthernetPort& underlay, Reclaimer& reclaimer, Channel& channel)
        : SoftTransport(underlay.device().settings().worker_count, reclaimer, channel), underlay_(underlay) {}

    void poll(Worker& worker, Burst<Completion>& completions) override;

    LinkLayer link_layer() const override { return LinkLayer::ethernet; }
    /// An Ethernet device counts what it cannot send, and some drivers are wrong about their link.
    Result<> check_active() const override { return {}; }
    Result<PortInfo> query_port() const override {
        return failure_of(check_carried(link_layer(), ManagementClass::subnet_lid_routed));
    }
    std::optional<PortEvent> poll_event() override { return underlay_.poll_event(); }

private:
    DatagramTemplate frame(const GidKey& source, const AddressVector& to, const DatagramRoute& route) const override {
        return DatagramTemplate::for_roce(source, to, route);
    }
    GidKey group_key(const GidKey& member, const AddressVector& group) const override {
        return {group.gid, group.mac, member.vlan, member.version};
    }
    void transmit(Worker& worker, std::span<rte_mbuf*> frames) override;

    EthernetPort& underlay_;
};

}  // namespace isthmus
