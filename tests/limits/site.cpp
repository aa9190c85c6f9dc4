#include "tests/limits/site.hpp"

#include <mutex>

#include "control/log.hpp"

namespace isthmus::simulation {

Buffer udp_packet(const IpAddress& source, const IpAddress& destination, std::size_t size) {
    const std::size_t length = size - (source.is_ipv4() ? sizeof(Ipv4Header) : sizeof(Ipv6Header));
    Buffer message = join({bytes_of(UdpHeader{9, 9, static_cast<std::uint16_t>(length)})});
    message.resize(length);
    return build_ip({source, destination}, IpProtocol::udp, message);
}

std::string Site::on_infiniband(std::string_view more) {
    return std::string{R"(
version: 1
ports:
  lan: {type: ethernet, device: net_null0, mac: "02:00:00:00:00:01"}
  ib: {type: ib-lab, device: net_null1, mac: "02:00:00:00:01:01"}
interfaces:
  eth0:
    port: lan
    addresses: [198.18.0.1/24, "2001:db8::1/64"]
    neighbors: {198.18.0.2: "02:00:00:00:00:02"}
  ib0:
    port: ib
    qpn: 0x48
    addresses: [198.19.0.1/16, "2001:db8:1::1/64"]
)"}
        .append(more);
}

Site::Site(const std::string& configuration, std::size_t interface_ids)
    : machine(settings_for(configuration, interface_ids)) {
    if (machine.gateway().ports().back().is_infiniband()) {
        repeat_status();
    }
    time.run_for(3s);  // until it has announced itself
    sent = {};
}

Machine::Settings Site::settings_for(const std::string& configuration, std::size_t interface_ids) {
    static std::once_flag prepared;
    std::call_once(prepared, [] {
        log::set_level("off");
        prepare_machines();
    });
    return {.configuration = configuration,
            .on_send = std::bind_front(&Site::on_send, this),
            .longest_sleep = {},
            .interface_ids = interface_ids};
}

void Site::receive(Device device, Buffer frame, Duration gap) {
    machine.receive(device, {std::make_shared<const Buffer>(std::move(frame))});
    time.run_for(gap);
}

void Site::receive_from(SubnetManager::PortId port, Bytes transport) {
    receive(fabric, infiniband_frame(manager.lid_of(port), manager.lid_of(0), transport));
}

void Site::receive_on_lan(Bytes packet, Duration gap) {
    receive(lan, ethernet_frame({lan_mac, host_mac}, packet[0] >> 4 == 4 ? EtherType::ipv4 : EtherType::ipv6, packet),
            gap);
}

void Site::send_udp(const IpAddress& destination) {
    receive_on_lan(udp_packet(ip(destination.is_ipv4() ? "198.18.0.2" : "2001:db8::2"), destination));
}

void Site::run_until(Instant end) {
    ASSERT_LE(time.now(), end);
    time.run_for(end - time.now());
    machine.take_turn([] {});
}

void Site::release_answers() {
    const std::vector<Mad> answers = std::exchange(withheld, std::nullopt).value();
    for (const Mad& answer : answers) {
        receive(fabric, manager.answer_frame(0, answer));
    }
}

const Link& Site::link(std::string_view name) const {
    return *machine.gateway().network().interfaces().named(name).value()->link;
}

void Site::on_send(std::size_t device, Buffer frame) {
    const Mad* const mad = device == fabric ? mad_in(frame) : nullptr;
    if (mad == nullptr) {
        sent.at(device).push_back(std::move(frame));
    } else if (mad->management_class == ManagementClass::connection) {
        cm_messages.push_back(cm::parse(*mad).value());
    } else if (withheld) {
        withheld->push_back(manager.answer(0, *mad));
    } else {
        // It takes a while, or the answers to a long queue of requests would exceed the rate class.
        time.after(1ms, [this, answer = manager.answer_frame(0, manager.answer(0, *mad))] {
            machine.receive(fabric, {std::make_shared<const Buffer>(answer)});
        });
    }
}

void Site::repeat_status() {
    machine.receive(fabric, {std::make_shared<const Buffer>(manager.status_frame(0))});
    status_timer.set(1s);
}

}  // namespace isthmus::simulation
