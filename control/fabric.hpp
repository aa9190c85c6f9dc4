// What the control thread keeps for one fabric port, and what the port's IPoIB links are made from.
#pragma once

#include "control/blueprint.hpp"
#include "control/connection/manager.hpp"
#include "control/infiniband/fabric_administrator.hpp"
#include "control/link/link.hpp"
#include "control/ports.hpp"

namespace isthmus {

class KernelUnderlay;

class Fabric {
public:
    /// `on_loss` is called when the subnet administrator may have forgotten the port.
    static Result<std::unique_ptr<Fabric>> open(const Services& services, const config::Port& configured,
                                                OpenPort& port, std::function<void()> on_loss);
    Fabric(const Fabric&) = delete;
    Fabric& operator=(const Fabric&) = delete;
    ~Fabric();

    /// No link may be on an entry that changes.
    void set_entries(const std::vector<config::GidEntry>& entries);
    /// On a software port: which of our own links carries these entries, given by their positions.
    void set_underlay(Underlay& underlay, const std::vector<std::size_t>& entries);
    void forget_underlay(const Underlay& underlay);

    /// The port must have a queue pair for it, and any QPN that it asks for must be free.
    std::unique_ptr<Link> make_link(InterfaceId id, const Blueprint::Interface& drawn);
    /// Before one that make_link() has made is destroyed.
    void forget_link(Link& link);

    /// Comes before the links hear of the event.
    void on_port_event(PortEvent event);
    /// Returns why the MAD was of no use.
    std::optional<Drop> on_mad(const ReceivedMad& received);
    /// Starts to give up what the fabric holds for us.
    void close();
    bool is_closed() const { return manager_.is_closed() && (!administrator_ || administrator_->is_closed()); }

    /// Null on RoCE.
    FabricAdministrator* administrator() const { return administrator_.get(); }
    ConnectionManager& manager() { return manager_; }

private:
    Fabric(const Services& services, const config::Port& configured, OpenPort& port);
    ConnectionManager::Settings manager_settings(const config::Port& configured);
    void leave_entries_to_kernel();

    Services services_;
    OpenPort& port_;
    std::vector<config::GidEntry> entries_;
    std::shared_ptr<FabricAdministrator> administrator_;
    std::unique_ptr<KernelUnderlay> kernel_underlay_;
    Ways::Underlays underlays_;
    ConnectionManager manager_;
};

}  // namespace isthmus
