// A running gateway: DPDK, the data plane, the ports and the control thread's parts, in the order that they depend on
// each other.
#pragma once

#include "control/dispatcher.hpp"
#include "control/network.hpp"
#include "dataplane/dpdk/eal.hpp"
#include "dataplane/worker/load_meter.hpp"

namespace isthmus {

class MetricsServer;
class Reloader;
class CaptureService;
class RpingService;
struct ReloadReport;

class Gateway {
public:
    /// What start() provides.
    struct Footing {
        std::shared_ptr<const Eal> eal;
        Dataplane::Settings dataplane;
        config::Cpus default_cpus;  // from before the threads were pinned
    };

    /// What it takes of DPDK's heap, in bytes.
    static std::size_t memory_for(const config::Config& config);
    /// What stands in the way on this machine, as far as that shows without starting DPDK or changing anything.
    static std::vector<Error> check(const config::Config& config);
    /// When this returns the workers are forwarding. Everything else happens in the loop.
    static Result<std::unique_ptr<Gateway>> start(config::Config config, EventLoop& loop);
    /// The part of start() between starting DPDK and starting the workers.
    static Result<std::unique_ptr<Gateway>> open(config::Config config, EventLoop& loop, const Footing& footing);
    Gateway(const Gateway&) = delete;
    Gateway& operator=(const Gateway&) = delete;
    ~Gateway();

    /// Lets the roles hand over, leaves the fabrics as far as they answer soon, and then stops the loop.
    void stop();

    /// Changes to a configuration that needs no restart, wholly or not at all, and lists the changes. Unless it is a
    /// dry run, the caller goes on with Network::change_routes().
    Result<Network::Plan> reload(config::Config next, const Blueprint& blueprint, bool dry_run, ReloadReport& report);

    /// Without its routes. A reload replaces it, so keep no reference into it.
    const config::Config& config() const { return config_; }
    bool uses_hugepages() const { return eal_->uses_hugepages(); }
    const Dataplane& dataplane() const { return dataplane_; }
    Dataplane& dataplane() { return dataplane_; }
    LoadMeter::Load load_of(std::size_t worker) const;
    const std::vector<OpenPort>& ports() const { return ports_; }
    const Network& network() const { return network_; }
    Network& network() { return network_; }
    Reloader& reloader() { return *reloader_; }
    const Reloader& reloader() const { return *reloader_; }
    RpingService& rping() { return *rping_; }
    CaptureService& captures() { return *captures_; }
    Pinger& pinger() { return dispatcher_.pinger(); }

private:
    Gateway(config::Config config, EventLoop& loop, const Footing& footing);
    Result<> build();
    Result<> move_metrics(const config::Config& next, bool dry_run);
    void poll_ports();
    void receive_mads(FabricPort& port);
    void log_event(std::size_t index, PortEvent event) const;
    void leave_fabrics();
    void poll_closing();
    void sample_loads();

    config::Config config_;
    EventLoop& loop_;
    std::shared_ptr<const Eal> eal_;
    Dataplane dataplane_;
    std::vector<OpenPort> ports_;
    Network network_;
    std::unique_ptr<RpingService> rping_;
    Dispatcher dispatcher_;
    std::unique_ptr<CaptureService> captures_;
    Trigger port_timer_;
    std::vector<std::unique_ptr<Trigger>> port_news_;
    Trigger closing_timer_;
    std::vector<LoadMeter> load_meters_;  // by worker
    Trigger load_timer_;
    bool is_stopping_ = false;
    std::optional<Instant> stop_by_;  // once the roles have closed
    bool is_leaving_ = false;
    bool started_ = false;
    std::unique_ptr<MetricsServer> metrics_;
    std::unique_ptr<Reloader> reloader_;  // its thread reads the rest
};

}  // namespace isthmus
