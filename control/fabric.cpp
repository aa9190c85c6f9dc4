#include "control/fabric.hpp"

#include <algorithm>
#include <ranges>

#include "control/ipoib/ipoib_link.hpp"
#include "control/roce/kernel_underlay.hpp"
#include "control/roce/local_administrator.hpp"
#include "dataplane/verbs/verbs_port.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus {
namespace {

// A MAC is widened with ff:ff, to differ from the GUID that Soft-RoCE derives from the same one.
Guid guid_of(Bytes identity) {
    std::array<std::uint8_t, sizeof(Guid)> bytes{0, 0, 0, 0xff, 0xff};
    std::ranges::copy(identity.first(3), bytes.begin());
    std::ranges::copy_backward(identity.subspan(3), bytes.end());
    return {load<Be64>(bytes.data()).value()};
}

}  // namespace

Result<std::unique_ptr<Fabric>> Fabric::open(const Services& services, const config::Port& configured, OpenPort& port,
                                             std::function<void()> on_loss) {
    std::unique_ptr<Fabric> fabric{new Fabric{services, configured, port}};
    if (port.is_infiniband()) {
        Reclaimer* const workers = port.verbs == nullptr ? &services.tables.reclaimer : nullptr;
        fabric->administrator_ = std::make_shared<FabricAdministrator>(
            services.loop, workers, configured.name, *port.fabric, port.gids.front(), std::move(on_loss));
    } else if (port.verbs != nullptr) {
        auto underlay = KernelUnderlay::open(services.loop, configured.name, *port.verbs);
        if (!underlay) {
            return failure_of(underlay);
        }
        fabric->kernel_underlay_ = std::move(*underlay);
        fabric->leave_entries_to_kernel();
    }
    return fabric;
}

Fabric::Fabric(const Services& services, const config::Port& configured, OpenPort& port)
    : services_(services),
      port_(port),
      entries_(configured.gids),
      manager_(services.loop, *port.fabric, manager_settings(configured)) {}

Fabric::~Fabric() = default;

ConnectionManager::Settings Fabric::manager_settings(const config::Port& configured) {
    const auto mtu = [&port = port_, own_mtu = configured.mtu] {
        if (port.is_infiniband()) {
            return port.fabric->query_port().value_or(PortInfo{}).mtu;
        }
        return port.verbs != nullptr ? port.verbs->mtu() : ib_mtu_within(own_mtu);
    };
    const auto has_entry = [&port = port_](GidIndex entry) {
        return port.verbs == nullptr || port.verbs->mirror().locate(entry).has_value();
    };
    return {configured.name,
            guid_of(port_.identity()),
            configured.faults.first_psn,
            underlays_,
            mtu,
            has_entry,
            [this](Drop reason) { services_.count_drop(reason); }};
}

void Fabric::set_entries(const std::vector<config::GidEntry>& entries) {
    if (port_.is_infiniband()) {
        return;
    }
    const std::vector<GidIndex> before = port_.gids;
    port_.change_gids(std::exchange(entries_, entries), entries);
    underlays_.clear();
    leave_entries_to_kernel();
    if (port_.gids != before) {
        manager_.on_port_event(PortEvent::address_change);
    }
}

void Fabric::leave_entries_to_kernel() {
    for (const GidIndex entry : kernel_underlay_ ? port_.gids : std::vector<GidIndex>{}) {
        underlays_[entry] = kernel_underlay_.get();
    }
}

void Fabric::set_underlay(Underlay& underlay, const std::vector<std::size_t>& entries) {
    for (const std::size_t position : entries) {
        underlays_[port_.gids[position]] = &underlay;
    }
}

void Fabric::forget_underlay(const Underlay& underlay) {
    std::erase_if(underlays_, [&](const auto& entry) { return entry.second == &underlay; });
}

std::unique_ptr<Link> Fabric::make_link(InterfaceId id, const Blueprint::Interface& drawn) {
    const config::Ipoib& ipoib = drawn.link.ipoib.value();
    IpoibLink::Settings settings{.mtu_limit = drawn.link.mtu,
                                 .send_only_time = ipoib.send_only_time,
                                 .has_own_qkey = drawn.has_own_qkey,
                                 .connector = ipoib.is_connected ? &manager_ : nullptr,
                                 .connection_limit = ipoib.connection_limit,
                                 .connection_idle_time = ipoib.connection_idle_time};
    Ways::Underlays own_underlays;
    for (const config::GidEntry& entry : drawn.link.entries) {
        const GidIndex index =
            port_.gids[std::ranges::find(entries_, entry.name, &config::GidEntry::name) - entries_.begin()];
        settings.entries.push_back(index);
        if (const auto underlay = underlays_.find(index); underlay != underlays_.end()) {
            own_underlays.insert(*underlay);
        }
    }
    for (const config::Peer& peer : ipoib.peers) {
        settings.peers.push_back({peer.qpn.value, peer.gid});
    }
    std::shared_ptr<SubnetAdministrator> administrator = administrator_;
    if (!administrator) {
        administrator = std::make_shared<LocalAdministrator>(
            services_.loop, *port_.fabric,
            LocalAdministrator::Settings{ipoib.qkey, ipoib.ib_mtu, ipoib.traffic_class, ipoib.group_range,
                                         own_underlays});
    }
    auto link = std::make_unique<IpoibLink>(
        Attachment{services_, drawn.name, id, *port_.ipoib, port_.ipoib->create_queue_pair(id, ipoib.qpn).value(),
                   std::move(administrator), ipoib.pkey},
        std::move(settings));
    for (const auto& [entry, underlay] : own_underlays) {
        underlay->add_holder(link->paths(), entry, *port_.fabric->gids().find(entry));
    }
    return link;
}

void Fabric::forget_link(Link& link) {
    const auto all = std::views::values(underlays_);
    for (Underlay* const underlay : std::set(all.begin(), all.end())) {
        underlay->remove_holder(static_cast<IpoibLink&>(link).paths());
    }
}

void Fabric::on_port_event(PortEvent event) {
    if (administrator_) {
        administrator_->on_port_event(event);
    }
    if (kernel_underlay_) {
        kernel_underlay_->on_port_event();
    }
    manager_.on_port_event(event);
}

std::optional<Drop> Fabric::on_mad(const ReceivedMad& received) {
    if (received.mad.management_class == ManagementClass::connection) {
        return manager_.on_mad(received);
    }
    return administrator_->session().on_mad(received.origin.lid, received.mad);
}

void Fabric::close() {
    manager_.close();
    if (administrator_) {
        administrator_->close();
    }
}

}  // namespace isthmus
