#include "control/link/ethernet_link.hpp"

namespace isthmus {

EthernetLink::EthernetLink(const Services& services, EthernetPort& port, Settings settings)
    : Link(services, settings.binding.interface),
      port_(port),
      settings_(std::move(settings)),
      reporter_(services.loop, *this, settings_.report_source) {
    port_.bind(settings_.binding);
}

void EthernetLink::send_to(const Station& station, EtherType type, Bytes packet) {
    services().channel.transmit(endpoint_for(station), type, packet);
}

void EthernetLink::send_to_group(GidIndex /*entry*/, const IpAddress& group, EtherType type, Bytes packet) {
    send_to({multicast_mac(group)}, type, packet);
}

void EthernetLink::send_from(const MacAddress& alias, const IpAddress& group, Bytes packet) {
    const EthernetPort::Binding from{settings_.binding.vlan, alias, interface()};
    services().channel.transmit(port_.make_endpoint(from, multicast_mac(group), settings_.mtu),
                                ether_type_of(group.family()), packet);
}

void EthernetLink::install(const IpAddress& neighbor, const Station& station) {
    services().set_endpoint(interface(), neighbor, endpoint_for(station));
}

void EthernetLink::withdraw(const IpAddress& neighbor) {
    services().set_endpoint(interface(), neighbor, nullptr);
}

void EthernetLink::subscribe(const IpAddress& group) {
    reporter_.tell([&](GroupListener& listener, Instant now) { listener.join(group, now); });
}

void EthernetLink::unsubscribe(const IpAddress& group) {
    reporter_.tell([&](GroupListener& listener, Instant now) { listener.leave(group, now); });
}

std::vector<GroupStatus> EthernetLink::groups() const {
    std::vector<GroupStatus> result;
    for (const IpAddress& group : reporter_.groups()) {
        result.push_back({{}, to_string(group), to_string(multicast_mac(group)), JoinState::full_member});
    }
    return result;
}

std::vector<GroupOutlet> EthernetLink::group_outlets() const {
    return {GroupOutlet{.endpoint = port_.make_group_endpoint(settings_.binding, settings_.mtu)}};
}

void EthernetLink::on_group_query(Family family, const GroupQuery& query) {
    reporter_.tell([&](GroupListener& listener, Instant now) { listener.on_query(family, query, now); });
}

void EthernetLink::on_port_event(PortEvent event) {
    up_ = event == PortEvent::active;
    if (up_) {
        reporter_.tell([&](GroupListener& listener, Instant now) { listener.rejoin(now); });
    }
    on_change();
}

void EthernetLink::close() {
    port_.unbind(settings_.binding);
    reporter_.close();
}

std::unique_ptr<Endpoint> EthernetLink::endpoint_for(const Station& station) {
    return port_.make_endpoint(settings_.binding, std::get<MacAddress>(station.address), settings_.mtu);
}

}  // namespace isthmus
