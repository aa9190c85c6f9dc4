#include <malloc.h>

#include <csignal>

#include "cli/commands.hpp"
#include "cli/load_config.hpp"
#include "control/adapter_probe.hpp"
#include "control/failover/failover.hpp"
#include "control/gateway.hpp"
#include "control/log.hpp"
#include "control/management/instance.hpp"
#include "control/management/requests.hpp"
#include "control/management/server.hpp"
#include "control/reload/reloader.hpp"
#include "control/service/watchdog.hpp"

namespace isthmus::cli {
namespace {

/// A SIGHUP that comes before the gateway can reload waits until it can.
void hold_hang_ups(bool held) {
    sigset_t signals{};
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(held ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

Result<> serve(config::Config loaded) {
    const auto lock = InstanceLock::take(loaded.name);
    if (!lock) {
        return failure_of(lock);
    }
    EventLoop loop;
    Result<std::unique_ptr<Gateway>> gateway;
    ServiceManager service_manager{loop};
    const auto stop = [&] {
        service_manager.stopping();
        (*gateway)->stop();  // called from the loop, which runs only once there is one
    };
    const auto on_terminate = Trigger::on_signal(loop, SIGTERM, stop);
    const auto on_interrupt = Trigger::on_signal(loop, SIGINT, stop);
    std::signal(SIGPIPE, SIG_IGN);

    gateway = Gateway::start(std::move(loaded), loop);
    if (!gateway) {
        return failure_of(gateway);
    }
    malloc_trim(0);  // the allocator would keep all that reading a large file took
    const auto on_hang_up = Trigger::on_signal(loop, SIGHUP, [&] { (*gateway)->reloader().request(false, {}); });
    hold_hang_ups(false);
    const config::Config& config = (*gateway)->config();
    const auto server = ManagementServer::listen(loop, config.name, [&](std::string_view request, const Reply& reply) {
        answer_request(**gateway, request, reply);
    });
    if (!server) {
        return failure_of(server);
    }
    log::info("{} is ready: ports {}, interfaces {}, workers {}, hugepages {}", config.name, config.ports.size(),
              config.interfaces.size(), config.cpus.workers.size(), (*gateway)->uses_hugepages() ? "on" : "off");
    Watchdog watchdog{loop, service_manager, (*gateway)->dataplane(), config.cpus.workers};
    watchdog.on_verdict = std::bind_front(&Failover::set_gateway_fault, &(*gateway)->network().roles().get<Failover>());
    (*gateway)->reloader().on_begin = [&] { service_manager.reloading(); };
    (*gateway)->reloader().on_end = [&] { service_manager.ready(); };
    service_manager.ready();
    loop.run();
    hold_hang_ups(true);
    log::info("{} is stopping", config.name);
    return {};
}

}  // namespace

Exit run(const std::string& config_file, const std::string& instance, const std::string& log_level) {
    hold_hang_ups(true);
    auto config = load_config(config_file, probe_adapter);
    if (!config) {
        return Exit::bad_input;
    }
    // Otherwise a service's reload would miss this gateway, or reach another.
    if (!instance.empty() && instance != config->name) {
        return complain(fmt::format("{0} is for the instance {1}, not {2}; give it `name: {2}`, or run it as {1}",
                                    config_file, config->name, instance),
                        Exit::bad_input);
    }
    log::set_level(log_level);
    const Result<> served = serve(std::move(*config));
    if (!served && log::is_journal()) {
        log::error("{}", served.error().message);  // so that it has its priority
    }
    log::flush();
    if (served) {
        return Exit::good;
    }
    return log::is_journal() ? Exit::failed : complain(served.error().message, Exit::failed);
}

}  // namespace isthmus::cli
