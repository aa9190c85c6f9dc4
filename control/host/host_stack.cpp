#include "control/host/host_stack.hpp"

#include <algorithm>

#include "control/host/host_interface.hpp"
#include "control/host/kernel_routes.hpp"
#include "dataplane/ip/partitions.hpp"
#include "dataplane/worker/mailbox.hpp"
#include "lib/net/checksum.hpp"

namespace isthmus {
namespace {

/// IGMP, MLD, neighbour and router discovery, and redirects. The link is the gateway's, so it alone speaks these.
bool manages_link(const IpPacket& packet) {
    if (!packet.is_icmp() || packet.is_later_fragment || packet.payload.empty()) {
        return packet.protocol == IpProtocol::igmp;
    }
    const std::uint8_t type = packet.payload[0];
    return packet.family() == Family::ipv4 ? type == 5 : (type >= 130 && type <= 137) || type == 143;
}

/// The kernel knows nothing of a shared subnet's sides, so routing has to find the host.
bool may_be_on_other_side(const Interface& interface, const IpPacket& packet) {
    return interface.duties.proxies_neighbors && !packet.destination.is_link_local() && !packet.source.is_link_local();
}

}  // namespace

HostInterface* HostStack::find(InterfaceId interface) const {
    const auto found = by_interface_.find(interface);
    return found == by_interface_.end() ? nullptr : found->second;
}

const Interface* HostStack::interface_behind(unsigned device) const {
    const auto found = by_device_.find(device);
    return found == by_device_.end() ? nullptr : &interfaces_[found->second->interface()];
}

// The machine has no virtual addresses.
const HostInterface* HostStack::holder_of(const Interface& interface, const IpAddress& address) const {
    const auto holder_on = [&](InterfaceId owner) {
        return interfaces_[owner].find_virtual(address) == nullptr ? find(owner) : nullptr;
    };
    if (interface.owns(address)) {
        return holder_on(interface.id);
    }
    const RouteTable& routes = services_.tables.vrfs[interface.vrf];
    const NextHopGroup* const route = routes.find_either(address);
    return route != nullptr && route->kind == NextHopGroup::Kind::local ? holder_on(route->hops.front().interface)
                                                                        : nullptr;
}

// It goes in where it arrived if it can, as sockets that are bound to a device expect.
const HostInterface* HostStack::way_in(const Interface& ingress, const IpPacket& packet) const {
    if (by_interface_.empty() || manages_link(packet)) {
        return nullptr;
    }
    const HostInterface* const nearest = find(ingress.id);
    if (packet.destination.is_multicast()) {
        return packet.protocol == IpProtocol::ospf ? nearest : nullptr;
    }
    const HostInterface* const holder = holder_of(ingress, packet.destination);
    return holder != nullptr && nearest != nullptr ? nearest : holder;
}

std::optional<Drop> HostStack::deliver(const HostInterface& way, const Interface& ingress,
                                       const IpPacket& packet) const {
    if (holder_of(ingress, packet.source) != nullptr) {
        return Drop::ip_bad_source;
    }
    // To the machine it will seem to have come over the other link, so it is treated as if forwarded to that one.
    const bool changes_link = way.interface() != ingress.id;
    if (changes_link && packet.source.is_link_local()) {
        return Drop::beyond_scope;
    }
    if (changes_link && !partitions_allow(services_.tables, ingress.id, way.interface())) {
        return Drop::partition_closed;
    }
    Buffer bytes(packet.whole.begin(), packet.whole.end());
    const std::uint8_t hop_limit = packet.hop_limit - (changes_link && packet.hop_limit > 1 ? 1 : 0);
    if (packet.family() == Family::ipv4) {
        auto& header = *reinterpret_cast<Ipv4Header*>(bytes.data());
        header.hop_limit = hop_limit;
        set_checksum(header);  // reassembly leaves none
    } else {
        reinterpret_cast<Ipv6Header*>(bytes.data())->hop_limit = hop_limit;
    }
    return way.write(bytes) ? std::nullopt : std::optional{Drop::host_interface_down};
}

// The error is from the packet's destination, because Linux takes no IPv4 packet from an address of its own.
void HostStack::report(const Interface& interface, const IpPacket& offender, IcmpError error, std::uint16_t mtu) const {
    const HostInterface* const host = find(interface.id);
    if (host != nullptr && may_report(offender) && !manages_link(offender)) {
        host->write(build_icmp_error(error, offender, offender.destination, 0, mtu));
    }
}

void HostStack::send(InterfaceId interface, Bytes packet) const {
    const auto ip = parse_ip(packet);
    const bool is_sound = ip && (packet[0] >> 4 == 4) == (ip->family() == Family::ipv4);
    if (const auto reason = is_sound ? send(interfaces_[interface], *ip) : Drop::ip_bad_header) {
        services_.count_drop(*reason);
    }
}

// A TUN device does not say which next hop the kernel chose, so beyond the link our own routes decide.
std::optional<Drop> HostStack::send(const Interface& interface, const IpPacket& packet) const {
    if (manages_link(packet)) {
        return std::nullopt;
    }
    if (holder_of(interface, packet.source) == nullptr) {
        return Drop::host_bad_source;
    }
    const IpAddress& to = packet.destination;
    const EtherType type = ether_type_of(packet.family());
    if (to.family() != packet.family()) {
        return Drop::ip_bad_destination;
    }
    if (to.is_multicast() || to.is_limited_broadcast()) {
        interface.link->send_to_whole_group(to, type, packet.whole);
    } else if (!to.is_unicast()) {
        return Drop::ip_bad_destination;
    } else if (interface.is_on_link(to) && !may_be_on_other_side(interface, packet)) {
        services_.channel.deliver(Destination::neighbor(interface.id, to), type, packet.whole);
    } else if (packet.source.is_link_local()) {
        return Drop::beyond_scope;
    } else {
        services_.channel.route(interface.id, type, packet.whole);
    }
    return std::nullopt;
}

// ARP and ND use the same ring and pool.
bool HostStack::is_congested() const {
    const Watermark& commands = services_.channel.mailbox(0).command_progress;
    const Pool& pool = services_.channel.pool();
    return commands.posted.load() - commands.completed.load() > limits::commands_per_worker / 16 ||
           pool.size() - pool.in_use() < Channel::pool_shape(0).count / 4;
}

Result<> HostStack::open() {
    if (requests_) {
        return {};
    }
    auto requests = kernel::Netlink::for_requests();
    auto changes = kernel::Netlink::for_interface_changes();
    if (!requests || !changes) {
        return failure_of(requests ? changes : requests);
    }
    requests_ = std::move(*requests);
    changes_ = std::move(*changes);
    changes_readable_ = Trigger::when_readable(services_.loop, changes_->descriptor(), [this] { read_changes(); });
    packet_space_.resize(UINT16_MAX);
    return {};
}

void HostStack::read_changes() {
    const bool is_complete =
        changes_->read_interface_changes([&](unsigned device, const std::optional<Prefix>& gained) {
            if (const auto found = by_device_.find(device); found != by_device_.end()) {
                found->second->on_device_change(gained);
            }
        });
    if (!is_complete) {
        for (const auto& [device, host] : by_device_) {
            host->on_device_change(std::nullopt);
        }
    }
}

void HostStack::attach(HostInterface& host, std::optional<unsigned> device) {
    forget(host, device);
    by_interface_[host.interface()] = &host;
    if (device) {
        by_device_[*device] = &host;
        on_device_change(*device);
    }
}

void HostStack::detach(const HostInterface& host) {
    forget(host, std::nullopt);
}

void HostStack::forget(const HostInterface& host, std::optional<unsigned> kept_device) {
    const auto is_it = [&](const auto& entry) { return entry.second == &host; };
    std::erase_if(by_interface_, is_it);
    if (const auto old = std::ranges::find_if(by_device_, is_it);
        old != by_device_.end() && old->first != kept_device) {
        on_device_change(by_device_.extract(old).key());
    }
}

void HostStack::on_device_change(unsigned device) const {
    for (KernelRoutes* const table : kernel_tables_) {
        table->on_host_interface_change(device);
    }
}

}  // namespace isthmus
