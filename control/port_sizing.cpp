#include "control/port_sizing.hpp"

#include <algorithm>

namespace isthmus {
namespace {

using config::PortType;

constexpr std::size_t most_ipoib_pairs = 1 << 17;

VerbsSettings adapter_settings(const config::Config& config, const config::Port& port, unsigned in_adapters) {
    const std::size_t index = &port - config.ports.data();
    VerbsSettings settings{.adapter = port.adapter,
                           .queue_pairs = room_provided(config, port).interfaces,
                           .workers = port.workers,
                           .worker_count = config.cpus.workers.size(),
                           .first_owner = index,
                           .in_adapters = in_adapters,
                           .reliable = reliable_settings(config, port)};
    if (port.link_layer == LinkLayer::ethernet) {
        std::ranges::transform(port.gids, std::back_inserter(settings.gids), &config::GidEntry::selector);
    }
    return settings;
}

/// The rings between a software port's workers and the owners of its connections.
Spreading connection_owners(const config::Config& config, const config::Port& port) {
    return {.pollers = reliable_settings(config, port).owners_among(port.workers)};
}

unsigned buffers_in_fabric(const config::Config& config, const config::Port& port) {
    if (port.type == PortType::verbs) {
        return adapter_settings(config, port, 0).buffers_in_send_queues();
    }
    if (reliable_settings(config, port).ipoib_pairs == 0) {
        return 0;
    }
    return port.workers.size() * (ReliableSettings::queued_buffers + ReliableSettings::arriving_buffers) +
           2 * (config.cpus.workers.size() - 1) * connection_owners(config, port).packets_per_worker();
}

/// An adapter or a peer that stalls keeps these, and every pool must be able to spare them.
unsigned buffers_in_fabrics(const config::Config& config) {
    unsigned count = 0;
    for (const config::Port& port : config.ports) {
        count += buffers_in_fabric(config, port);
    }
    return count;
}

/// Connections send and receive their messages as chains. Otherwise only fragments and multicast copies are.
bool chains_are_rare(const config::Config& config) {
    return std::ranges::none_of(config.interfaces, [](const config::Interface& interface) {
        return interface.ipoib && interface.ipoib->is_connected;
    });
}

}  // namespace

PortRoom room_needed(const config::Config& config, const config::Port& port) {
    PortRoom room;
    for (const config::Interface& interface : config.interfaces) {
        if (&config.ports[interface.port] == &port && interface.ipoib) {
            room.interfaces += port.type == PortType::verbs ? 1 : 0;
            room.reliable_pairs += interface.ipoib->is_connected ? interface.ipoib->connection_limit : 0;
        }
    }
    room.reliable_pairs = std::min(room.reliable_pairs, most_ipoib_pairs);
    return room;
}

PortRoom room_provided(const config::Config& config, const config::Port& port) {
    constexpr std::size_t spare_pairs = 8192;  // four more interfaces with the default limit
    const PortRoom needed = room_needed(config, port);
    return {port.type == PortType::verbs
                ? std::min(needed.interfaces + port.spare_interfaces, config::max_verbs_interfaces)
                : 0,
            needed.reliable_pairs != 0 ? std::min(needed.reliable_pairs + spare_pairs, most_ipoib_pairs) : 0};
}

ReliableSettings reliable_settings(const config::Config& config, const config::Port& port) {
    return {room_provided(config, port).reliable_pairs, port.faults};
}

VerbsSettings verbs_settings(const config::Config& config, const config::Port& port) {
    return adapter_settings(config, port, buffers_in_fabrics(config));
}

DeviceSettings device_settings(const config::Config& config, const config::Port& port) {
    return {.device = port.device,
            .mac = port.mac,
            .mtu = port.mtu,
            .workers = port.workers,
            .worker_count = config.cpus.workers.size(),
            .queues = port.queues,
            .in_adapters = buffers_in_fabrics(config),
            .chains_are_rare = chains_are_rare(config)};
}

// A NIC's fast free needs all that it sends to come from one pool. That pool holds what the ports' own would hold
// together, so a stalled port still cannot starve the others. An RDMA adapter always has its own.
std::optional<Pool::Shape> common_pool_shape(const config::Config& config) {
    const auto is_nic = [](const config::Port& port) { return Driver{port.device}.is_pci(); };
    if (!chains_are_rare(config) || std::ranges::count(config.ports, PortType::verbs, &config::Port::type) != 0 ||
        std::ranges::none_of(config.ports, is_nic)) {
        return std::nullopt;
    }
    Pool::Shape all;
    for (const config::Port& port : config.ports) {
        const Pool::Shape own = device_settings(config, port).pool_shape();
        all = {all.count + own.count, std::max(all.data_size, own.data_size)};
    }
    return all;
}

PortNeeds needs_of_ports(const config::Config& config) {
    PortNeeds needs{.in_send_queues = buffers_in_fabrics(config)};
    std::size_t own_pools = 0;
    for (const config::Port& port : config.ports) {
        if (port.type == PortType::verbs) {
            needs.memory += verbs_settings(config, port).memory();
            continue;
        }
        const DeviceSettings device = device_settings(config, port);
        own_pools += device.pool_shape().memory();
        needs.memory += port.link_layer ? connection_owners(config, port).memory(config.cpus.workers.size()) : 0;
        needs.in_send_queues += device.buffers_in_queues();
        needs.pci |= Driver{port.device}.is_pci();
        needs.physical_addresses |= Driver{port.device}.needs_physical_addresses();
    }
    const auto common = common_pool_shape(config);
    needs.memory += std::max(own_pools, common ? common->memory() : 0);
    return needs;
}

}  // namespace isthmus
