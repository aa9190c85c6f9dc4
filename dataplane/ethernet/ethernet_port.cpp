#include "dataplane/ethernet/ethernet_port.hpp"

#include <algorithm>

#include "dataplane/capture/taps.hpp"
#include "dataplane/ethernet/frame.hpp"
#include "dataplane/ethernet/queues.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus {
namespace {

struct alignas(64) EthernetEndpoint final : Endpoint {
    enum class Kind : std::uint8_t { untagged, tagged, groups };

    using Endpoint::Endpoint;

    std::array<MacAddress, 2> addresses;  // destination and source
    Kind kind = Kind::untagged;
    VlanId vlan;
};
static_assert(sizeof(EthernetEndpoint) == 64);

/// An underlay may have several MACs in one VLAN, and each hears its multicast.
void input_multicast(Worker& worker, Packet packet, std::span<const EthernetPort::Binding> listeners) {
    rte_mbuf* const original = packet.mbuf;
    packet.origin = Origin::link_group;
    for (const EthernetPort::Binding& listener : listeners) {
        packet.interface = listener.interface;
        packet.mbuf = &listener == &listeners.back() ? original : rte_pktmbuf_clone(original, worker.spare());
        if (packet.mbuf == nullptr) {
            worker.count_drop(Drop::no_buffer);
        } else {
            Packet copy = packet;
            if (const capture::Taps* const taps = worker.taps()) [[unlikely]] {
                taps->on_arriving(worker.index(), {&copy, 1});
            }
            ip_input(worker, std::span{&copy, 1});
        }
    }
}

[[gnu::cold]] void input_unbound(Worker& worker, Packet packet, const MacAddress& destination,
                                 std::span<const EthernetPort::Binding> in_vlan) {
    if (in_vlan.empty()) {
        worker.drop(packet.mbuf, Drop::unknown_vlan);
    } else if (destination.is_multicast()) {
        input_multicast(worker, packet, in_vlan);
    } else {
        worker.drop(packet.mbuf, Drop::foreign_mac);
    }
}

/// Of an IP packet, which may have been given an empty segment for its link header.
[[gnu::noinline]] MacAddress group_mac_of(const rte_mbuf* mbuf, EtherType type) {
    const rte_mbuf* const head = mbuf->data_len != 0 ? mbuf : mbuf->next;
    return multicast_mac(type == EtherType::ipv4 ? data_of<Ipv4Header>(head)->destination_address()
                                                 : data_of<Ipv6Header>(head)->destination_address());
}

/// As one word.
std::uint64_t destination_of(const EthernetHeader& header) {
    return load<std::uint64_t>(&header) & network_order(~std::uint64_t{0xffff});
}

}  // namespace

EthernetPort::EthernetPort(std::size_t index, std::unique_ptr<Device> device, Reclaimer& reclaimer)
    : Port(index), device_(std::move(device)), queues_(std::make_unique<Queues>(*device_)), reclaimer_(reclaimer) {
    bindings_.publish({}, reclaimer_);
}

EthernetPort::~EthernetPort() = default;

std::uint64_t EthernetPort::trusted_flags() const {
    return device_->plan().checks_ipv4 ? RTE_MBUF_F_RX_IP_CKSUM_MASK : 0;
}

void EthernetPort::poll(Worker& worker) {
    std::array<rte_mbuf*, burst_size> space;
    if (const std::span frames = queues_->receive(worker, space); !frames.empty()) {
        prefetch_data(frames);
        input(worker, frames);
    }
}

struct EthernetPort::Untagged {
    std::uint64_t mac = UINT64_MAX;  // none
    InterfaceId interface{};
};

inline const EthernetPort::Binding* EthernetPort::Bindings::find(VlanId vlan, const MacAddress& mac) const {
    const std::span candidates = in(vlan);
    if (const auto own = std::ranges::find(candidates, mac, &Binding::mac); own != candidates.end()) [[likely]] {
        return &*own;
    }
    const auto alias =
        std::ranges::find_if(aliases, [&](const Binding& each) { return each.mac == mac && each.vlan == vlan; });
    return alias != aliases.end() ? &*alias : nullptr;
}

[[gnu::noinline]] bool EthernetPort::unwrap(Worker& worker, rte_mbuf* mbuf, Packet& packet, Untagged& last) const {
    const auto frame = parse_frame(mbuf);
    if (!frame) [[unlikely]] {
        worker.drop(mbuf, Drop::frame_truncated);
        return false;
    }
    pull(mbuf, frame.header_size);
    const Bindings& bindings = *bindings_.get();
    const Binding* const match = bindings.find(frame.vlan, frame.header->destination);
    if (match == nullptr) [[unlikely]] {
        input_unbound(worker, {.mbuf = mbuf, .type = frame.type}, frame.header->destination, bindings.in(frame.vlan));
        return false;
    }
    if (!frame.vlan.is_tagged()) {
        last = {destination_of(*frame.header), match->interface};
    }
    packet = {.mbuf = mbuf, .interface = match->interface, .type = frame.type};
    return true;
}

void EthernetPort::input(Worker& worker, std::span<rte_mbuf*> frames) const {
    Burst<Packet> space;
    auto packets = space.appender();
    // Most frames are untagged, and for the same interface as the one before.
    Untagged last;
    for (rte_mbuf* mbuf : frames) {
        if (const auto* header = data_of<EthernetHeader>(mbuf);
            is_untagged(mbuf) && destination_of(*header) == last.mac) [[likely]] {
            const EtherType type{header->ether_type.value()};
            pull(mbuf, sizeof *header);
            packets.emplace(mbuf, GidIndex{}, last.interface, type);
        } else if (!unwrap(worker, mbuf, packets.add(), last)) {
            packets.pop();
        }
    }
    const std::span arrived = packets.finish();
    if (const capture::Taps* const taps = worker.taps()) [[unlikely]] {
        taps->on_arriving(worker.index(), arrived);
    }
    ip_input(worker, arrived, trusted_flags());
}

void EthernetPort::send(Worker& worker, std::span<Outbound> packets) {
    if (const capture::Taps* const taps = worker.taps()) [[unlikely]] {
        taps->on_leaving(worker.index(), packets);
    }
    rte_mempool* const spare = worker.spare();
    Burst<rte_mbuf*> space;
    auto frames = space.appender();
    for (auto [mbuf, to, type] : packets) {
        const auto& endpoint = static_cast<const EthernetEndpoint&>(*to);
        if (!reserve_headroom(mbuf, largest_ethernet_header, spare)) [[unlikely]] {
            worker.drop(mbuf, Drop::no_buffer);
            continue;
        }
        if (endpoint.kind != EthernetEndpoint::Kind::untagged) [[unlikely]] {
            const auto& [destination, source] = endpoint.addresses;
            const bool to_group = endpoint.kind == EthernetEndpoint::Kind::groups;
            const EthernetAddressing addressing{to_group ? group_mac_of(mbuf, type) : destination, source,
                                                endpoint.vlan};
            addressing.write(push(mbuf, addressing.header_size()), type);
        } else {
            std::uint8_t* const header = push(mbuf, sizeof(EthernetHeader));
            store(header, endpoint.addresses);
            store(header + sizeof endpoint.addresses, to_wire(type));
        }
        frames.add() = mbuf;
    }
    queues_->transmit(worker, frames.finish());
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

void EthernetPort::unbind(const Binding& binding) {
    set_aliases(binding, {});
    Bindings next = *bindings_.get();
    next.sorted.erase(std::ranges::find(next.sorted, binding.interface, &Binding::interface));
    for (std::uint16_t& start : std::span{next.starts}.subspan(binding.vlan.value + 1)) {
        --start;
    }
    bindings_.publish(std::move(next), reclaimer_);
}

// A filter is given back, as a NIC that switches between its functions would go on sending us their frames.
void EthernetPort::set_aliases(const Binding& binding, const std::vector<MacAddress>& macs) {
    Bindings next = *bindings_.get();
    const std::vector<Binding> former = next.aliases;
    const auto is_replaced = [&](const Binding& each) { return each.interface == binding.interface; };
    if (std::erase_if(next.aliases, is_replaced) == 0 && macs.empty()) {
        return;
    }
    for (const MacAddress& mac : macs) {
        device_->accept(mac, binding.vlan);
        next.aliases.push_back({binding.vlan, mac, binding.interface});
    }
    for (const Binding& each : former) {
        if (std::ranges::count(next.aliases, each.mac, &Binding::mac) == 0) {
            device_->forget(each.mac);
        }
    }
    bindings_.publish(std::move(next), reclaimer_);
}

std::unique_ptr<Endpoint> EthernetPort::make_endpoint(const Binding& from, const MacAddress& to, std::uint16_t mtu) {
    auto endpoint = std::make_unique<EthernetEndpoint>(*this, from.interface, mtu);
    endpoint->addresses = {to, from.mac};
    endpoint->kind = from.vlan.is_tagged() ? EthernetEndpoint::Kind::tagged : EthernetEndpoint::Kind::untagged;
    endpoint->vlan = from.vlan;
    return endpoint;
}

std::unique_ptr<Endpoint> EthernetPort::make_group_endpoint(const Binding& from, std::uint16_t mtu) {
    auto endpoint = make_endpoint(from, MacAddress{}, mtu);
    static_cast<EthernetEndpoint&>(*endpoint).kind = EthernetEndpoint::Kind::groups;
    return endpoint;
}

}  // namespace isthmus
