#pragma once

#include "dataplane/ethernet/ethernet_port.hpp"
#include "dataplane/fabric/port_events.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "lib/base/time.hpp"

namespace isthmus {

/// The software transport in native InfiniBand framing, on an Ethernet link to the lab's switch.
class IbLabPort final : public SoftTransport {
public:
    IbLabPort(EthernetPort& wire, Reclaimer& reclaimer, Channel& channel, const ReliableSettings& reliable);

    LinkLayer link_layer() const override { return LinkLayer::infiniband; }
    Result<> check_active() const override;
    Result<PortInfo> query_port() const override { return events_.port(); }
    std::optional<PortEvent> poll_event() override;

    /// The port has one GID entry, which follows its GID and LID.
    GidIndex entry() const { return entry_; }
    /// Control thread: takes what poll() passed on. False if it makes no sense.
    bool on_status(Bytes payload);

private:
    void poll_frames(Worker& worker, Burst<Completion>& completions) override;
    HeaderTemplate frame(const GidKey& source, const AddressVector& to, const DatagramRoute& route) const override;
    GidKey group_key(const GidKey& member, const AddressVector& group) const override;
    void transmit(Worker& worker, std::span<rte_mbuf*> frames) override;

    EthernetPort& wire_;
    GidIndex entry_;
    PortEvents events_;
    std::uint8_t reregistrations_ = 0;
    Instant last_status_;
};

}  // namespace isthmus
