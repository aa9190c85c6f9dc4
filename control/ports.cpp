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
    auto opened =
        VerbsPort::open(verbs_settings(config, port), dataplane.tables().reclaimer, dataplane.channel(), warn);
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

std::vector<Buffer> identities_of(const std::vector<OpenPort>& ports) {
    std::vector<Buffer> identities;
    std::ranges::transform(ports, std::back_inserter(identities), &OpenPort::identity);
    return identities;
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
