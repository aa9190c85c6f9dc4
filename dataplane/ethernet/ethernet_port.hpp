#pragma once

#include "dataplane/ethernet/device.hpp"
#include "dataplane/port.hpp"
#include "dataplane/tables/reclaimer.hpp"

namespace isthmus {

class Queues;

/// IP over Ethernet on a DPDK device: an `ethernet` port, and also the underlay of a `roce` port.
class EthernetPort final : public Port {
public:
    /// What an interface answers to.
    struct Binding {
        VlanId vlan;
        MacAddress mac;
        InterfaceId interface{};
    };

    EthernetPort(std::size_t index, std::unique_ptr<Device> device, Reclaimer& reclaimer);
    ~EthernetPort() override;

    void poll(Worker& worker) override;
    void send(Worker& worker, std::span<Outbound> packets) override;
    /// Worker: the second half of poll(), for frames that the caller took from the queues.
    void input(Worker& worker, std::span<rte_mbuf*> frames) const;

    std::optional<PortEvent> poll_event() override;
    void bind(const Binding& binding);
    /// The device goes on accepting the MAC and the VLAN.
    void unbind(const Binding& binding);
    /// Further MACs that a bound interface answers to. They replace its former ones, in the device's filter too.
    void set_aliases(const Binding& binding, const std::vector<MacAddress>& macs);
    std::unique_ptr<Endpoint> make_endpoint(const Binding& from, const MacAddress& to, std::uint16_t mtu);
    /// It takes the MAC from the group that each packet is for.
    std::unique_ptr<Endpoint> make_group_endpoint(const Binding& from, std::uint16_t mtu);

    /// The receive flags that the device sets truthfully, for a frame's first IP header.
    std::uint64_t trusted_flags() const;
    Device& device() const { return *device_; }
    Queues& queues() { return *queues_; }

private:
    struct Bindings {
        std::vector<Binding> sorted;               // by VLAN
        std::array<std::uint16_t, 4097> starts{};  // where each VLAN's begin
        std::vector<Binding> aliases;

        std::span<const Binding> in(VlanId vlan) const {
            return {sorted.data() + starts[vlan.value], sorted.data() + starts[vlan.value + 1]};
        }
        /// Null if nothing answers to the MAC.
        const Binding* find(VlanId vlan, const MacAddress& mac) const;
    };

    struct Untagged;

    /// Any frame. False if it has ended otherwise than in `packet`. An untagged one is noted in `last`.
    bool unwrap(Worker& worker, rte_mbuf* mbuf, Packet& packet, Untagged& last) const;

    std::unique_ptr<Device> device_;
    std::unique_ptr<Queues> queues_;
    Reclaimer& reclaimer_;
    Published<Bindings> bindings_;
    std::optional<PortEvent> reported_;
};

}  // namespace isthmus
