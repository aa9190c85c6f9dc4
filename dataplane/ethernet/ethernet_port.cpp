#include "dataplane/ethernet/ethernet_port.hpp"

#include <algorithm>

#include "dataplane/ethernet/frame.hpp"
#include "dataplane/ethernet/queues.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

struct EthernetEndpoint final : Endpoint {
    using Endpoint::Endpoint;

    std::uint8_t header_size = 0;
    std::array<std::uint8_t, largest_ethernet_header - sizeof(Be16)> up_to_type{};  // aligned to the end
};

/// An underlay may have several MACs in one VLAN, and each hears its multicast.
[[gnu::cold]] void input_multicast(Worker& worker, Packet packet, std::span<const EthernetPort::Binding> listeners) {
    rte_mbuf* const original = packet.mbuf;
    packet.origin = Origin::link_group;
    for (const EthernetPort::Binding& listener : listeners) {
        packet.interface = listener.interface;
        packet.mbuf = &listener == &listeners.back() ? original : rte_pktmbuf_clone(original, worker.spare());
        if (packet.mbuf == nullptr) {
            worker.count_drop(Drop::no_buffer);
        } else {
            Packet copy = packet;
            ip_input(worker, std::span{&copy, 1});
        }
    }
}

}  // namespace

EthernetPort::EthernetPort(std::size_t index, std::unique_ptr<Device> device, Reclaimer& reclaimer)
    : Port(index), device_(std::move(device)), queues_(std::make_unique<Queues>(*device_)), reclaimer_(reclaimer) {
    bindings_.publish({}, reclaimer_);
}

EthernetPort::~EthernetPort() = default;

void EthernetPort::poll(Worker& worker) {
    std::array<rte_mbuf*, burst_size> space;
    if (const std::span frames = queues_->receive(worker, space); !frames.empty()) {
        input(worker, frames);
    }
}

void EthernetPort::input(Worker& worker, std::span<rte_mbuf*> frames) const {
    const Bindings& bindings = *bindings_.get();
    for (const rte_mbuf* mbuf : frames) {
        rte_prefetch0(data_of(mbuf));
    }
    Burst<Packet> packets;
    for (rte_mbuf* mbuf : frames) {
        const auto frame = parse_frame(mbuf);
        if (!frame) [[unlikely]] {
            worker.drop(mbuf, Drop::frame_truncated);
            continue;
        }
        pull(mbuf, frame.header_size);
        const std::span candidates = bindings.in(frame.vlan);
        const auto match = std::ranges::find(candidates, frame.header->destination, &Binding::mac);
        if (match != candidates.end()) [[likely]] {
            packets.emplace(mbuf, GidIndex{}, match->interface, frame.type);
        } else if (candidates.empty()) {
            worker.drop(mbuf, Drop::unknown_vlan);
        } else if (frame.header->destination.is_multicast()) {
            input_multicast(worker, {.mbuf = mbuf, .type = frame.type}, candidates);
        } else {
            worker.drop(mbuf, Drop::foreign_mac);
        }
    }
    ip_input(worker, packets);
}

void EthernetPort::send(Worker& worker, std::span<Outbound> packets) {
    Burst<rte_mbuf*> frames;
    for (Outbound& packet : packets) {
        const auto& endpoint = static_cast<const EthernetEndpoint&>(*packet.endpoint);
        if (!reserve_headroom(packet.mbuf, largest_ethernet_header, worker.spare())) [[unlikely]] {
            worker.drop(packet.mbuf, Drop::no_buffer);
            continue;
        }
        rte_mbuf* const mbuf = packet.mbuf;
        std::uint8_t* const payload = data_of(mbuf);
        push(mbuf, endpoint.header_size);
        store(payload - largest_ethernet_header, endpoint.up_to_type);
        store(payload - sizeof(Be16), to_wire(packet.type));
        frames.push(mbuf);
    }
    queues_->transmit(worker, frames);
}

std::optional<PortEvent> EthernetPort::poll_event() {
    const PortEvent state = device_->link_is_up() ? PortEvent::active : PortEvent::down;
    return std::exchange(reported_, state) == state ? std::nullopt : reported_;
}

void EthernetPort::bind(const Binding& binding) {
    device_->accept(binding.mac, binding.vlan);
    Bindings next = *bindings_.get();
    next.sorted.insert(next.sorted.begin() + next.starts.at(binding.vlan.value + 1), binding);
    for (std::uint16_t& start : std::span{next.starts}.subspan(binding.vlan.value + 1)) {
        ++start;
    }
    bindings_.publish(std::move(next), reclaimer_);
}

std::unique_ptr<Endpoint> EthernetPort::make_endpoint(const Binding& from, const MacAddress& to, std::uint16_t mtu) {
    auto endpoint = std::make_unique<EthernetEndpoint>(*this, from.interface, mtu);
    const EthernetAddressing addressing{.destination = to, .source = from.mac, .vlan = from.vlan};
    std::array<std::uint8_t, largest_ethernet_header> header{};
    endpoint->header_size = addressing.header_size();
    addressing.write(header.end() - endpoint->header_size, {});
    std::copy_n(header.begin(), endpoint->up_to_type.size(), endpoint->up_to_type.begin());
    return endpoint;
}

}  // namespace isthmus
