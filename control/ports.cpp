#include "control/ports.hpp"

#include <rte_eal.h>
#include <rte_mempool.h>

#include <algorithm>
#include <set>

#include "control/log.hpp"
#include "dataplane/fabric/ib_lab_port.hpp"
#include "dataplane/fabric/roce_port.hpp"
#include "dataplane/kernel/sysfs.hpp"
#include "dataplane/verbs/verbs_port.hpp"

namespace isthmus {
namespace {

using config::PortType;

Error port_error(const config::Config& config, const config::Port& port, const Error& cause) {
    return error_at(config, port.position, fmt::format("port {} ({})", port.name, port.device_text()), cause);
}

constexpr std::size_t most_ipoib_pairs = 1 << 17;

PortRoom room_provided(const config::Config& config, const config::Port& port) {
    constexpr std::size_t spare_pairs = 8192;  // four more interfaces with the default limit
    const PortRoom needed = room_needed(config, port);
    return {port.type == PortType::verbs
                ? std::min(needed.interfaces + port.spare_interfaces, config::max_verbs_interfaces)
                : 0,
            needed.reliable_pairs != 0 ? std::min(needed.reliable_pairs + spare_pairs, most_ipoib_pairs) : 0};
}

VerbsSettings verbs_settings(const config::Config& config, const config::Port& port, unsigned in_adapters) {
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
        return verbs_settings(config, port, 0).buffers_in_send_queues();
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

/// A NIC's fast free needs all that it sends to come from one pool. That pool holds what the ports' own would hold
/// together, so a stalled port still cannot starve the others. An RDMA adapter always has its own.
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

/// Null also if the NICs are on several NUMA nodes, where local buffers are worth more.
std::shared_ptr<const Pool> make_common_pool(const config::Config& config) {
    std::set<int> nodes;
    for (const config::Port& port : config.ports) {
        if (const auto node = Driver{port.device}.numa_node()) {
            nodes.insert(static_cast<int>(*node));
        }
    }
    const auto shape = common_pool_shape(config);
    if (!shape || nodes.size() > 1) {
        return nullptr;
    }
    return std::make_shared<Pool>(*shape, nodes.empty() ? SOCKET_ID_ANY : *nodes.begin());
}

void warn_of_distance(const config::Config& config, const config::Port& port, const Pool& pool, unsigned node) {
    const std::string folder = fmt::format("/sys/devices/system/node/node{}", node);
    if (rte_eal_has_hugepages() != 0 && pool.get()->socket_id != static_cast<int>(node)) {
        log::warning(
            "port {}: its device is on NUMA node {}, which has too few hugepages for its buffers; for speed, raise "
            "{}/hugepages/hugepages-2048kB/nr_hugepages",
            port.name, node, folder);
    }
    const std::vector<unsigned> near = kernel::read_list(folder + "/cpulist");
    const auto far = std::ranges::find_if(
        port.workers, [&](std::size_t worker) { return std::ranges::count(near, config.cpus.workers[worker]) == 0; });
    if (!near.empty() && far != port.workers.end()) {
        log::warning(
            "port {}: its device is on NUMA node {}, and its worker on CPU {} is not; for speed, choose its `workers` "
            "from {}",
            port.name, node, config.cpus.workers[*far], kernel::read_line(folder + "/cpulist"));
    }
}

Result<OpenPort> open_adapter(const config::Config& config, const config::Port& port, Dataplane& dataplane) {
    const auto warn = [name = port.name](const std::string& message) { log::warning("port {}: {}", name, message); };
    auto opened = VerbsPort::open(verbs_settings(config, port, buffers_in_fabrics(config)),
                                  dataplane.tables().reclaimer, dataplane.channel(), warn);
    if (!opened) {
        return tl::unexpected(port_error(config, port, opened.error()));
    }
    OpenPort open{.verbs = opened->get(), .gids = (*opened)->mirror().indexes()};
    open.fabric = std::move(*opened);
    if (const auto adapter = verbs::Adapter::open(port.adapter)) {
        open.numa_node = (*adapter)->numa_node();
    }
    return open;
}

Result<OpenPort> open_device(const config::Config& config, const config::Port& port, Dataplane& dataplane,
                             std::shared_ptr<const Pool> common_pool) {
    DeviceSettings settings = device_settings(config, port);
    settings.common_pool = std::move(common_pool);
    auto device = Device::open(settings);
    if (!device) {
        return tl::unexpected(port_error(config, port, device.error()));
    }
    Reclaimer& reclaimer = dataplane.tables().reclaimer;
    OpenPort open{
        .ethernet = std::make_unique<EthernetPort>(dataplane.next_port_index(), std::move(*device), reclaimer),
        .numa_node = Driver{port.device}.numa_node()};
    if (port.type == PortType::ib_lab) {
        auto lab = std::make_unique<IbLabPort>(*open.ethernet, reclaimer, dataplane.channel(),
                                               reliable_settings(config, port));
        open.gids.push_back(lab->entry());
        open.fabric = std::move(lab);
    } else if (port.type == PortType::roce) {
        auto roce =
            std::make_unique<RocePort>(*open.ethernet, reclaimer, dataplane.channel(), reliable_settings(config, port));
        open.roce = roce.get();
        open.fabric = std::move(roce);
        if (const Result<> fit = open.check_gids(config, port); !fit) {
            return failure_of(fit);
        }
        open.change_gids({}, port.gids);
    }
    return open;
}

}  // namespace

Buffer OpenPort::identity() const {
    Buffer bytes;
    if (verbs != nullptr) {
        append(bytes, bytes_of(Be64{verbs->guid().value}));
    } else {
        append(bytes, ethernet->device().mac().bytes);
    }
    return bytes;
}

PortStatistics OpenPort::statistics() const {
    return verbs != nullptr ? verbs->statistics().traffic : ethernet->device().statistics();
}

const Pool& OpenPort::pool() const {
    return verbs != nullptr ? verbs->pool() : ethernet->device().pool();
}

Result<> OpenPort::check_gids(const config::Config& config, const config::Port& port) const {
    GidTable table;
    for (const config::GidEntry& entry : roce != nullptr ? port.gids : std::vector<config::GidEntry>{}) {
        if (const auto added = table.add(entry.on_port(ethernet->device().mac())); !added) {
            return tl::unexpected(
                error_at(config, entry.position, "GID entry " + entry.name, {std::string{describe(added.error())}}));
        }
    }
    return {};
}

// The old ones go first, as a new one may have the key of one of them, or need its room.
void OpenPort::change_gids(const std::vector<config::GidEntry>& before, const std::vector<config::GidEntry>& after) {
    std::vector<std::optional<GidIndex>> kept(after.size());
    for (std::size_t position = 0; position < before.size(); ++position) {
        const auto same =
            std::ranges::find_if(after, [&](const auto& entry) { return entry.is_same_entry(before[position]); });
        if (same != after.end()) {
            kept[same - after.begin()] = gids[position];
        } else if (roce != nullptr) {
            roce->remove_gid(gids[position]);
        } else {
            verbs->mirror().remove(gids[position]);
        }
    }
    gids.clear();
    for (const config::GidEntry& entry : after) {
        if (const std::optional<GidIndex> index = kept[gids.size()]) {
            gids.push_back(*index);
        } else if (roce != nullptr) {
            gids.push_back(roce->add_gid(entry.on_port(ethernet->device().mac())).value());
        } else {
            gids.push_back(verbs->mirror().add(entry.selector()));
        }
    }
}

void OpenPort::stop() const {
    if (verbs != nullptr) {
        verbs->stop();
    } else {
        ethernet->device().stop();
    }
}

Error error_at(const config::Config& config, const config::Position& position, std::string_view subject,
               const Error& cause) {
    return {fmt::format("{}:{}:{}: {}: {}", config.file, position.line, position.column, subject, cause.message)};
}

std::vector<Buffer> identities_of(const std::vector<OpenPort>& ports) {
    std::vector<Buffer> identities;
    std::ranges::transform(ports, std::back_inserter(identities), &OpenPort::identity);
    return identities;
}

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

ReliableSettings reliable_settings(const config::Config& config, const config::Port& port) {
    return {room_provided(config, port).reliable_pairs, port.faults};
}

PortNeeds needs_of_ports(const config::Config& config) {
    PortNeeds needs{.in_send_queues = buffers_in_fabrics(config)};
    std::size_t own_pools = 0;
    for (const config::Port& port : config.ports) {
        if (port.type == PortType::verbs) {
            needs.memory += verbs_settings(config, port, buffers_in_fabrics(config)).memory();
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

Result<> check_port(const config::Config& config, const config::Port& port) {
    const Result<> usable = port.type == PortType::verbs
                                ? verbs::Adapter::open(port.adapter).map([](const auto& /*adapter*/) {})
                                : Driver{port.device}.check(port.mtu, port.type == PortType::roce);
    return usable.map_error([&](const Error& cause) { return port_error(config, port, cause); });
}

Result<> open_ports(const config::Config& config, Dataplane& dataplane, std::vector<OpenPort>& ports) {
    const std::shared_ptr<const Pool> common_pool = make_common_pool(config);
    for (const config::Port& port : config.ports) {
        auto opened = port.type == PortType::verbs ? open_adapter(config, port, dataplane)
                                                   : open_device(config, port, dataplane, common_pool);
        if (!opened) {
            return failure_of(opened);
        }
        opened->room = room_provided(config, port);
        if (opened->numa_node) {
            warn_of_distance(config, port, opened->pool(), *opened->numa_node);
        }
        if (opened->fabric) {
            opened->ipoib =
                std::make_unique<IpoibPort>(dataplane.next_port_index(), *opened->fabric, dataplane.worker_count());
        }
        ports.push_back(std::move(*opened));
    }
    // An adapter sends from every port's pool, so all must exist.
    std::vector<Port*> polled;
    for (const OpenPort& port : ports) {
        if (const Result<> started = port.verbs != nullptr ? port.verbs->start() : Result<>{}; !started) {
            return tl::unexpected(port_error(config, config.ports[polled.size()], started.error()));
        }
        polled.push_back(&port.top());
    }
    dataplane.serve(polled);
    return {};
}

}  // namespace isthmus
