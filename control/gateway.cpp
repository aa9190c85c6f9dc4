#include "control/gateway.hpp"

#include <rte_cycles.h>

#include <algorithm>

#include "control/access/access_lists.hpp"
#include "control/capture/capture_service.hpp"
#include "control/config/load.hpp"
#include "control/log.hpp"
#include "control/metrics/server.hpp"
#include "control/reload/changes.hpp"
#include "control/reload/reloader.hpp"
#include "control/rping/rping_service.hpp"
#include "dataplane/verbs/verbs_port.hpp"

namespace isthmus {
namespace {

constexpr Duration port_poll_interval = std::chrono::milliseconds{100};
constexpr Duration longest_closing = std::chrono::seconds{1};

Dataplane::Settings dataplane_settings(const config::Config& config) {
    return {.workers = config.cpus.workers.size(),
            .interfaces = Network::most_ids,
            .neighbors = std::max(config.neighbor_cache.size, config::NeighborCache{}.size),  // a reload may raise it
            .in_send_queues = needs_of_ports(config).in_send_queues,
            .may_sleep = config.idle == config::Idle::sleep};
}

Eal::Settings eal_settings(const config::Config& config) {
    Eal::Settings settings{.instance = config.name,
                           .control_cpu = config.cpus.control,
                           .worker_cpus = config.cpus.workers,
                           .memory = Gateway::memory_for(config),
                           .needs_pci = needs_of_ports(config).pci,
                           .needs_physical_addresses = needs_of_ports(config).physical_addresses,
                           .extra_arguments = config.eal,
                           .log = [](std::string_view line) { log::debug("DPDK: {}", line); }};
    if (config.hugepages != config::Hugepages::automatic) {
        settings.hugepages = config.hugepages == config::Hugepages::on;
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

std::size_t Gateway::memory_for(const config::Config& config) {
    return dataplane_settings(config).memory() + needs_of_ports(config).memory + AccessLists::memory_for(config);
}

std::vector<Error> Gateway::check(const config::Config& config) {
    std::vector<Error> errors;
    const auto note = [&](const Error& error) { errors.push_back(error); };
    check_cpus(config).or_else(note);
    for (const config::Port& port : config.ports) {
        check_port(config, port).or_else(note);
    }
    return errors;
}

Result<std::unique_ptr<Gateway>> Gateway::start(config::Config config, EventLoop& loop) {
    if (const std::vector<Error> errors = check(config); !errors.empty()) {
        return tl::unexpected(errors.front());
    }
    const config::Cpus default_cpus = config::default_cpus();
    log::set_subjects(config.ports.size() + config.interfaces.size());
    auto eal = Eal::start(eal_settings(config));
    if (!eal) {
        return failure_of(eal);
    }
    const Footing footing{std::move(*eal), dataplane_settings(config), default_cpus};
    auto gateway = open(std::move(config), loop, footing);
    if (gateway) {
        (*gateway)->dataplane_.start();
    }
    return gateway;
}

Result<std::unique_ptr<Gateway>> Gateway::open(config::Config config, EventLoop& loop, const Footing& footing) {
    std::unique_ptr<Gateway> gateway{new Gateway{std::move(config), loop, footing}};
    if (const Result<> built = gateway->build(); !built) {
        return failure_of(built);
    }
    // What can be answered locally is, before the first packet needs it.
    gateway->poll_ports();
    loop.run_posted();
    for (std::size_t worker = 0; worker < gateway->dataplane_.worker_count(); ++worker) {
        gateway->load_meters_.emplace_back(gateway->dataplane_.counters(worker), rte_rdtsc());
    }
    gateway->load_timer_.fire_in(LoadMeter::interval);
    gateway->reloader_ = std::make_unique<Reloader>(loop, *gateway, footing.default_cpus);
    gateway->started_ = true;
    return gateway;
}

Gateway::Gateway(config::Config config, EventLoop& loop, const Footing& footing)
    : config_(std::move(config)),
      loop_(loop),
      eal_(footing.eal),
      dataplane_(footing.dataplane),
      network_(loop, dataplane_, ports_),
      rping_(std::make_unique<RpingService>(loop, *this)),
      dispatcher_(loop, dataplane_, network_, [this] { poll_ports(); }),
      captures_(std::make_unique<CaptureService>(loop, *this, dataplane_)),
      port_timer_(loop, [this] { poll_ports(); }),
      closing_timer_(loop, [this] { poll_closing(); }),
      load_timer_(loop, [this] { sample_loads(); }) {}

Gateway::~Gateway() {
    dataplane_.stop();
    // A device's send queue holds other ports' buffers, so all stop before any pool goes.
    std::ranges::for_each(ports_, &OpenPort::stop);
}

void Gateway::stop() {
    if (!std::exchange(is_stopping_, true)) {
        rping_->close();
        network_.roles().close();
        poll_closing();
    }
}

void Gateway::leave_fabrics() {
    if (!std::exchange(is_leaving_, true)) {
        network_.close();
    }
}

void Gateway::poll_closing() {
    if (!stop_by_ && network_.roles().is_closed()) {
        stop_by_ = EventLoop::now() + longest_closing;
        dataplane_.tables().reclaimer.then([this] { leave_fabrics(); });  // once the roles' last packets have been sent
    }
    if (stop_by_ && EventLoop::now() >= *stop_by_ - longest_closing / 2) {
        leave_fabrics();  // a send queue has stalled
    }
    if ((is_leaving_ && network_.is_closed()) || (stop_by_ && EventLoop::now() >= *stop_by_)) {
        loop_.stop();
    }
    closing_timer_.fire_in(std::chrono::milliseconds{2});
}

LoadMeter::Load Gateway::load_of(std::size_t worker) const {
    return load_meters_.at(worker).load(rte_rdtsc());
}

void Gateway::sample_loads() {
    for (LoadMeter& meter : load_meters_) {
        meter.sample(rte_rdtsc());
    }
    load_timer_.fire_in(LoadMeter::interval);
}

Result<> Gateway::build() {
    return open_ports(config_, dataplane_, ports_).and_then([&] {
        for (const OpenPort& port : ports_) {
            if (port.verbs != nullptr) {
                port_news_.push_back(Trigger::when_readable(loop_, port.verbs->descriptor(), [this] { poll_ports(); }));
            }
        }
        const Blueprint blueprint = draw_blueprint(config_, identities_of(ports_));
        return network_.open_fabrics(config_)
            .and_then([&] { return network_.plan(config_, blueprint); })
            .map([&](Network::Plan&& plan) {
                network_.apply(config_, plan);
                while (network_.change_routes(plan)) {
                }
            })
            .and_then([&] { return rping_->start_servers(); })
            .and_then([&] { return MetricsServer::listen(loop_, *this, config_); })
            .map([&](std::unique_ptr<MetricsServer> server) { metrics_ = std::move(server); });
    });
}

Result<Network::Plan> Gateway::reload(config::Config next, const Blueprint& blueprint, bool dry_run,
                                      ReloadReport& report) {
    if (is_stopping_) {
        return fail("the gateway is stopping");
    }
    auto plan = network_.plan(next, blueprint);
    const Result<> possible = plan ? move_metrics(next, dry_run) : failure_of(plan);
    if (!possible || dry_run) {
        network_.roles().abandon();
    }
    if (!possible) {
        return failure_of(possible);
    }
    list_changes(config_, next, network_, *plan, report);
    if (!dry_run) {
        log::set_subjects(next.ports.size() + next.interfaces.size());
        network_.apply(next, *plan);
        config_ = std::move(next);
        captures_->review();
        loop_.run_posted();  // what can be answered locally is, before the reload is
    }
    return plan;
}

// The last step of a reload that can fail. On its own port number the old server would be in the new one's way.
Result<> Gateway::move_metrics(const config::Config& next, bool dry_run) {
    const bool keeps_port = next.metrics && config_.metrics && next.metrics->port == config_.metrics->port;
    if (next.metrics == config_.metrics && (metrics_ || !next.metrics)) {
        return {};
    }
    if (keeps_port && dry_run) {
        const config::Config on_any_port{.file = next.file,
                                         .metrics = {{next.metrics->position, next.metrics->address}}};
        return MetricsServer::listen(loop_, *this, on_any_port).map([](const auto& /*server*/) {});
    }
    if (keeps_port) {
        metrics_.reset();
    }
    auto server = MetricsServer::listen(loop_, *this, next);
    if (!server && keeps_port) {
        metrics_ = MetricsServer::listen(loop_, *this, config_).value_or(nullptr);
    } else if (server && !dry_run) {
        metrics_ = std::move(*server);
    }
    return server ? Result<>{} : failure_of(server);
}

void Gateway::log_event(std::size_t index, PortEvent event) const {
    const std::string& name = config_.ports[index].name;
    const OpenPort& port = ports_[index];
    if (const Result<> active = port.fabric ? port.fabric->check_active() : Result<>{}; !active) {
        log::warning("port {}: {}", name, active.error().message);
    } else if (event == PortEvent::down) {
        log::warning("port {}: link is down", name);
    } else if (event == PortEvent::pkey_change) {
        log::info("port {}: the P_Key table has changed", name);
    } else if (port.is_infiniband()) {
        const PortInfo info = port.fabric->query_port().value_or(PortInfo{});
        log::info("port {}: {} LID {}, GID {}, manager at LID {}", name,
                  event == PortEvent::active ? "is active:" : "registers again:", info.lid.value, info.gid,
                  info.manager.value);
    } else if (event == PortEvent::address_change) {
        log::info("port {}: the kernel's GID table or MTU has changed", name);
    } else if (started_) {
        log::info("port {}: link is up", name);
    }
}

// A bounded number, so that a flood leaves time for the rest. The descriptor stays readable.
void Gateway::receive_mads(FabricPort& port) {
    for (std::size_t count = 0; count < burst_size; ++count) {
        const auto received = port.receive_mad();
        if (!received) {
            return;
        }
        if (const auto reason = network_.on_mad(port, *received)) {
            dataplane_.channel().drops().add(*reason);
        }
    }
}

void Gateway::poll_ports() {
    for (std::size_t index = 0; index < ports_.size(); ++index) {
        if (ports_[index].fabric) {
            receive_mads(*ports_[index].fabric);
        }
        while (const auto news = ports_[index].fabric ? ports_[index].fabric->poll_connection_news() : std::nullopt) {
            network_.on_connection_news(*ports_[index].fabric, *news);
        }
        while (const auto event = ports_[index].top().poll_event()) {
            log_event(index, *event);
            network_.on_port_event(index, *event);
        }
    }
    if (const std::string error = Eal::take_error(); started_ && !error.empty()) {
        log::warning("DPDK: {}", error);
    }
    log::report_omissions();
    port_timer_.fire_in(port_poll_interval);
}

}  // namespace isthmus
