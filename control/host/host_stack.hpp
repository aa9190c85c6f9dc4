// The machine's own IP stack as the gateway meets it: which host interfaces there are, and what may pass through them.
#pragma once

#include "control/ip/ingress.hpp"
#include "dataplane/kernel/netlink.hpp"
#include "lib/net/icmp.hpp"

namespace isthmus {

class HostInterface;
class KernelRoutes;

/// It outlives every HostInterface and KernelRoutes. They enter and leave it by themselves.
class HostStack {
public:
    HostStack(const Services& services, const Interfaces& interfaces) : services_(services), interfaces_(interfaces) {}

    /// Null if the interface has none.
    HostInterface* find(InterfaceId interface) const;
    /// The interface whose host interface has this index in the kernel, or null.
    const Interface* interface_behind(unsigned device) const;
    const std::set<KernelRoutes*>& kernel_tables() const { return kernel_tables_; }

    /// The host interface by which a packet for the gateway goes to the machine. Null if it is not the machine's.
    const HostInterface* way_in(const Interface& ingress, const IpPacket& packet) const;
    /// Returns why the machine did not get it.
    std::optional<Drop> deliver(const HostInterface& way, const Interface& ingress, const IpPacket& packet) const;
    /// Tells the machine that a packet which it sent from this interface went nowhere.
    void report(const Interface& interface, const IpPacket& offender, IcmpError error, std::uint16_t mtu) const;

private:
    friend class HostInterface;
    friend class KernelRoutes;

    const Services& services() const { return services_; }
    /// Opens the sockets, so a gateway without host interfaces has none.
    Result<> open();
    kernel::Netlink& netlink() { return *requests_; }
    void read_changes();
    /// Again whenever its interface or its device is another.
    void attach(HostInterface& host, std::optional<unsigned> device);
    void detach(const HostInterface& host);
    void forget(const HostInterface& host, std::optional<unsigned> kept_device);
    void on_device_change(unsigned device) const;

    /// Whether the machine's packets must wait, to leave room for the gateway's own.
    bool is_congested() const;
    std::span<std::uint8_t> packet_space() { return packet_space_; }
    void send(InterfaceId interface, Bytes packet) const;
    std::optional<Drop> send(const Interface& interface, const IpPacket& packet) const;
    /// The one that gives the machine this address, as seen from an interface.
    const HostInterface* holder_of(const Interface& interface, const IpAddress& address) const;

    Services services_;
    const Interfaces& interfaces_;
    std::map<InterfaceId, HostInterface*> by_interface_;
    std::map<unsigned, HostInterface*> by_device_;
    std::set<KernelRoutes*> kernel_tables_;
    std::optional<kernel::Netlink> requests_;
    std::optional<kernel::Netlink> changes_;
    std::unique_ptr<Trigger> changes_readable_;
    Buffer packet_space_;
};

}  // namespace isthmus
