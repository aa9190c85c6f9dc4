#include "control/roles.hpp"

#include <algorithm>

#include "control/access/access_lists.hpp"
#include "control/advertising/advertising.hpp"
#include "control/dhcp/relay.hpp"
#include "control/failover/failover.hpp"
#include "control/multicast/multicast_forwarder.hpp"
#include "control/network.hpp"
#include "control/proxy/neighbor_proxy.hpp"

namespace isthmus {

// Failover comes first, as the others keep quiet on an interface that stands by. The neighbour proxy reads
// MLD reports before another role takes them.
Roles::Roles(const Services& services, Network& network) {
    roles_.push_back(std::make_unique<Failover>(services, network));
    roles_.push_back(std::make_unique<NeighborProxy>(services, network));
    roles_.push_back(std::make_unique<AccessLists>(network));
    roles_.push_back(std::make_unique<DhcpRelay>(services, network));
    roles_.push_back(std::make_unique<RouterAdvertising>(services.loop, network.interfaces()));
    roles_.push_back(std::make_unique<MulticastForwarder>(services, network));
}

void Roles::read_ahead(const config::Config& next) {
    for (const auto& role : roles_) {
        role->read_ahead(next);
    }
}

Result<> Roles::prepare(const config::Config& next) {
    Result<> prepared;
    for (const auto& role : roles_) {
        prepared = prepared.and_then([&] { return role->prepare(next); });
    }
    return prepared;
}

void Roles::abandon() {
    std::ranges::for_each(roles_, &Role::abandon);
}

void Roles::list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const {
    for (const auto& role : roles_) {
        role->list_changes(running, next, report);
    }
}

void Roles::apply(const config::Config& config) {
    for (const auto& role : roles_) {
        role->apply(config);
    }
    is_changing_ = false;
}

void Roles::on_interface_change(const Interface& interface) {
    if (is_changing_) {
        return;
    }
    for (const auto& role : roles_) {
        role->on_interface_change(interface);
    }
}

Reception Roles::receive(const Ingress& ingress, const IpPacket& packet) {
    for (const auto& role : roles_) {
        if (const Reception reception = role->receive(ingress, packet); reception.is_taken) {
            return reception;
        }
    }
    return {};
}

Reception Roles::hear(const Ingress& ingress, const NeighborMessage& message) {
    for (const auto& role : roles_) {
        if (const Reception reception = role->hear(ingress, message); reception.is_taken) {
            return reception;
        }
    }
    return {};
}

void Roles::close() {
    std::ranges::for_each(roles_, &Role::close);
}

bool Roles::is_closed() const {
    return std::ranges::all_of(roles_, &Role::is_closed);
}

Role& Roles::find(const std::type_info& type) const {
    return **std::ranges::find_if(roles_, [&](const std::unique_ptr<Role>& each) {
        const Role& role = *each;
        return typeid(role) == type;
    });
}

}  // namespace isthmus
