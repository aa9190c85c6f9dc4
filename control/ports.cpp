#include "control/ports.hpp"

#include "dataplane/fabric/ib_lab_port.hpp"
#include "dataplane/fabric/roce_port.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

Error port_error(const config::Config& config, const config::Port& port, const Error& cause) {
    return error_at(config, port.position, fmt::format("port {} ({})", port.name, port.device), cause);
}

}  // namespace

Error error_at(const config::Config& config, const config::Position& position, std::string_view subject,
               const Error& cause) {
    return {fmt::format("{}:{}:{}: {}: {}", config.file, position.line, position.column, subject, cause.message)};
}

DeviceSettings device_settings(const config::Config& config, const config::Port& port) {
    return {port.device, port.mac, port.mtu, port.workers, config.cpus.workers.size(), port.queues};
}

Result<> check_ports(const config::Config& config) {
    for (const config::Port& port : config.ports) {
        if (const auto usable = Driver{port.device}.check(port.mtu); !usable) {
            return tl::unexpected(port_error(config, port, usable.error()));
        }
    }
    return {};
}

Result<OpenPort> open_port(const config::Config& config, const config::Port& port, Dataplane& dataplane) {
    auto device = Device::open(device_settings(config, port));
    if (!device) {
        return tl::unexpected(port_error(config, port, device.error()));
    }
    Reclaimer& reclaimer = dataplane.tables().reclaimer;
    OpenPort open{.ethernet =
                      std::make_unique<EthernetPort>(dataplane.next_port_index(), std::move(*device), reclaimer)};
    if (port.type == config::PortType::ethernet) {
        return open;
    }
    if (port.type == config::PortType::ib_lab) {
        auto lab = std::make_unique<IbLabPort>(*open.ethernet, reclaimer, dataplane.channel());

        open.gids.push_back(lab->entry());
        open.fabric = std::move(lab);
    } else {
        auto roce = std::make_unique<RocePort>(*open.ethernet, reclaimer, dataplane.channel());
        for (const config::GidEntry& entry : port.gids) {
            const auto index = roce->add_gid(entry.on_port(open.ethernet->device().mac()));
            if (!index) {
                return tl::unexpected(error_at(config, entry.position, "GID entry " + entry.name, index.error()));
            }
            open.gids.push_back(*index);
        }
        open.fabric = std::move(roce);
    }
    open.ipoib = std::make_unique<IpoibPort>(dataplane.next_port_index(), *open.fabric);
    return open;
}

}  // namespace isthmus
