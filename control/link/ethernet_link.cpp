#include "control/link/ethernet_link.hpp"

namespace isthmus {

EthernetLink::EthernetLink(const Services& services, EthernetPort& port, Settings settings)
    : Link(services, settings.binding.interface),
      port_(port),
      settings_(std::move(settings)),
      listener_(random_seed()),
      report_timer_(services.loop, [this] { send_reports(); }) {
    port_.bind(settings_.binding);
}

void EthernetLink::send_to(const Station& station, EtherType type, Bytes packet) {
    services().channel.transmit(endpoint_for(station), type, packet);
}

void EthernetLink::send_to_group(GidIndex /*entry*/, const IpAddress& group, EtherType type, Bytes packet) {
    send_to({multicast_mac(group)}, type, packet);
}

void EthernetLink::install(const IpAddress& neighbor, const Station& station) {
    services().set_endpoint(interface(), neighbor, endpoint_for(station));
}

void EthernetLink::withdraw(const IpAddress& neighbor) {
    services().set_endpoint(interface(), neighbor, nullptr);
}

void EthernetLink::subscribe(const IpAddress& group) {
    listener_.join(group, EventLoop::now());
    report_timer_.fire_at(listener_.next_deadline());
}

void EthernetLink::unsubscribe(const IpAddress& group) {
    listener_.leave(group, EventLoop::now());
    report_timer_.fire_at(listener_.next_deadline());
}

std::vector<GroupStatus> EthernetLink::groups() const {
    std::vector<GroupStatus> result;
    for (const IpAddress& group : listener_.groups()) {
        result.push_back({{}, to_string(group), to_string(multicast_mac(group)), JoinState::full_member});
    }
    return result;
}

void EthernetLink::on_group_query(Family family, const GroupQuery& query) {
    listener_.on_query(family, query, EventLoop::now());
    report_timer_.fire_at(listener_.next_deadline());
}

void EthernetLink::on_port_event(PortEvent event) {
    up_ = event == PortEvent::active;
    if (up_) {
        listener_.rejoin(EventLoop::now());
        report_timer_.fire_at(listener_.next_deadline());
    }
    on_change();
}

void EthernetLink::close() {
    port_.unbind(settings_.binding);
    listener_.leave_all(EventLoop::now());
    send_reports();
}

std::unique_ptr<Endpoint> EthernetLink::endpoint_for(const Station& station) {
    return port_.make_endpoint(settings_.binding, std::get<MacAddress>(station.address), settings_.mtu);
}

void EthernetLink::send_reports() {
    for (const GroupReport& report : listener_.expire(EventLoop::now())) {
        if (up_) {
            send_to_group({}, destination_of(report), ether_type_of(report.group.family()),
                          build_group_report(report, settings_.report_source(report.group)));
        }
    }
    report_timer_.fire_at(listener_.next_deadline());
}

}  // namespace isthmus
