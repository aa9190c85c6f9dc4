#include "control/gateway.hpp"

#include <algorithm>

#include "control/log.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus {
namespace {

constexpr Duration port_poll_interval = std::chrono::milliseconds{100};
constexpr Duration longest_closing = std::chrono::seconds{1};

Dataplane::Settings dataplane_settings(const config::Config& config) {
    const std::size_t underlays = Network::most_underlays(config);
    unsigned in_send_queues = 0;
    for (const config::Port& port : config.ports) {
        in_send_queues += device_settings(config, port).buffers_in_queues();
    }
    return {.workers = config.cpus.workers.size(),
            .vrfs = config.vrfs.size() + underlays,
            .interfaces = config.interfaces.size() + underlays,
            .neighbors = config.neighbor_cache.size,
            .in_send_queues = in_send_queues,
            .may_sleep = config.idle == config::Idle::sleep};
}

Eal::Settings eal_settings(const config::Config& config) {
    Eal::Settings settings{.instance = config.name,
                           .control_cpu = config.cpus.control,
                           .worker_cpus = config.cpus.workers,
                           .memory = dataplane_settings(config).memory(),
                           .extra_arguments = config.eal,
                           .log = [](std::string_view line) { log::debug("DPDK: {}", line); }};
    if (config.hugepages != config::Hugepages::automatic) {
        settings.hugepages = config.hugepages == config::Hugepages::on;
    }
    for (const config::Port& port : config.ports) {
        settings.memory += device_settings(config, port).pool_shape().memory();
        settings.needs_pci |= Driver{port.device}.is_pci();
    }
    return settings;
}

Result<> check_cpus(const config::Config& config) {
    std::vector<unsigned> cpus = config.cpus.workers;
    cpus.push_back(config.cpus.control);
    if (const auto cpu = find_unusable_cpu(cpus)) {
        const Error cause{"it does not exist, or this process may not use it; choose from those that `lscpu -e` lists"};
        return tl::unexpected(error_at(config, config.cpus.position, fmt::format("CPU {}", *cpu), cause));
    }
    return {};
}

}  // namespace

Result<std::unique_ptr<Gateway>> Gateway::start(const config::Config& config, EventLoop& loop) {
    auto eal = check_cpus(config).and_then([&] { return check_ports(config); }).and_then([&] {
        return Eal::start(eal_settings(config));
    });
    if (!eal) {
        return failure_of(eal);
    }
    std::unique_ptr<Gateway> gateway{new Gateway{config, loop, std::move(*eal)}};
    if (const auto built = gateway->open_ports().and_then([&] { return gateway->network_.build(); }); !built) {
        return failure_of(built);
    }
    // What can be answered locally is, before the first packet needs it.
    gateway->poll_ports();
    loop.run_posted();
    gateway->dataplane_.start();
    gateway->started_ = true;
    return gateway;
}

Gateway::Gateway(const config::Config& config, EventLoop& loop, std::unique_ptr<Eal> eal)
    : config_(config),
      loop_(loop),
      eal_(std::move(eal)),
      dataplane_(dataplane_settings(config)),
      network_({loop, dataplane_.tables(), dataplane_.channel()}, config, ports_),
      dispatcher_(loop, dataplane_, network_, [this] { poll_ports(); }),
      port_timer_(loop, [this] { poll_ports(); }),
      closing_timer_(loop, [this] { poll_closing(); }) {}

Gateway::~Gateway() {
    dataplane_.stop();
    // A device's send queue holds other ports' buffers, so all stop before any pool goes.
    for (const OpenPort& port : ports_) {
        port.ethernet->device().stop();
    }
}

void Gateway::stop() {
    if (!stop_by_) {
        stop_by_ = EventLoop::now() + longest_closing;
        network_.close();
        poll_closing();
    }
}

void Gateway::poll_closing() {
    if (network_.is_closed() || EventLoop::now() >= *stop_by_) {
        loop_.stop();
    }
    closing_timer_.fire_in(std::chrono::milliseconds{2});
}

Result<> Gateway::open_ports() {
    std::vector<Port*> polled;
    for (const config::Port& configured : config_.ports) {
        auto port = open_port(config_, configured, dataplane_);
        if (!port) {
            return failure_of(port);
        }
        polled.push_back(&ports_.emplace_back(std::move(*port)).top());
    }
    dataplane_.serve(polled);
    return {};
}

void Gateway::log_event(std::size_t port, PortEvent event) const {
    const std::string& name = config_.ports[port].name;
    if (!ports_[port].is_infiniband()) {
        if (event == PortEvent::down) {
            log::warning("port {}: link is down", name);
        } else if (started_) {
            log::info("port {}: link is up", name);
        }
        return;
    }
    const PortInfo info = ports_[port].fabric->query_port().value_or(PortInfo{});
    if (const Result<> active = sa::check_active(info); !active) {
        log::warning("port {}: {}", name, active.error().message);
    } else if (event == PortEvent::pkey_change) {
        log::info("port {}: the P_Key table has changed", name);
    } else {
        log::info("port {}: {} LID {}, GID {}, manager at LID {}", name,
                  event == PortEvent::active ? "is active:" : "registers again:", info.lid.value, info.gid,
                  info.manager.value);
    }
}

void Gateway::poll_ports() {
    for (std::size_t index = 0; index < ports_.size(); ++index) {
        while (const auto event = ports_[index].top().poll_event()) {
            log_event(index, *event);
            network_.on_port_event(index, *event);
        }
    }
    if (const std::string error = Eal::take_error(); started_ && !error.empty()) {
        log::warning("DPDK: {}", error);
    }
    port_timer_.fire_in(port_poll_interval);
}

}  // namespace isthmus
