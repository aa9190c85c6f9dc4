#pragma once

#include "dataplane/ethernet/ethernet_port.hpp"
#include "dataplane/fabric/soft_transport.hpp"

namespace isthmus {

class FamiliarDatagrams;

/// The software transport in RoCEv1 and RoCEv2 framing. Frames that are not RoCE go to the underlay's own interfaces.
class RocePort final : public SoftTransport {
public:
    RocePort(EthernetPort& underlay, Reclaimer& reclaimer, Channel& channel, const ReliableSettings& reliable = {});
    ~RocePort() override;

    LinkLayer link_layer() const override { return LinkLayer::ethernet; }
    /// An Ethernet device counts what it cannot send, and some drivers are wrong about their link.
    Result<> check_active() const override { return {}; }
    Result<PortInfo> query_port() const override {
        return failure_of(check_carried(link_layer(), ManagementClass::subnet_lid_routed));
    }
    std::optional<PortEvent> poll_event() override { return underlay_.poll_event(); }

private:
    void poll_frames(Worker& worker, Burst<Completion>& completions) override;
    HeaderTemplate frame(const GidKey& source, const AddressVector& to, const DatagramRoute& route) const override {
        return HeaderTemplate::for_roce(source, to, route);
    }
    GidKey group_key(const GidKey& member, const AddressVector& group) const override {
        return {group.gid, group.mac, member.vlan, member.version};
    }
    void transmit(Worker& worker, std::span<rte_mbuf*> frames) override;

    EthernetPort& underlay_;
    std::vector<FamiliarDatagrams> familiar_;  // by worker
};

}  // namespace isthmus
