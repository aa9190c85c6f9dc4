#include "tests/virtual/machine.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include "control/config/load.hpp"
#include "control/reload/reloader.hpp"
#include "dataplane/worker/worker.hpp"
#include "tests/virtual/check.hpp"
#include "tests/virtual/doorbells.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::simulation {
namespace {

std::shared_ptr<const Eal>& shared_eal() {
    static std::shared_ptr<const Eal> eal;
    return eal;
}

std::string as_file(const std::string& text) {
    return simulation::as_file(as_bytes(text));
}

}  // namespace

void prepare_machines() {
    // What one run frees, the next needs again.
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_THRESHOLD, 1 << 24);

    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    auto eal = Eal::start({.instance = fmt::format("simulation-{}", getpid()),
                           .control_cpu = config::default_cpus().control,
                           .hugepages = false,
                           .memory = 256 << 20,
                           .extra_arguments = {"--no-telemetry"}});
    require(eal.has_value(), "{}", eal ? "" : eal.error().message);
    shared_eal() = std::move(*eal);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

std::string as_file(Bytes contents) {
    static const Descriptor file{memfd_create("simulation", MFD_CLOEXEC)};
    require(ftruncate(file.get(), 0) == 0 && pwrite(file.get(), contents.data(), contents.size(), 0) >= 0,
            "cannot write a file: {}", system_cause());
    return fmt::format("/proc/self/fd/{}", file.get());
}

Machine::Machine(Settings settings) : settings_(std::move(settings)) {
    current = this;
    const config::Cpus cpus{.control = 0, .workers = {1}};
    config::Loaded loaded = config::load_file(as_file(settings_.configuration), {}, cpus);
    require(loaded.config.has_value(), "{}", loaded.config ? "" : config::describe("", loaded.errors.front()));

    // The tables that are made at their full size are what a gateway's memory goes into.
    const Dataplane::Settings small{
        .workers = loaded.config->cpus.workers.size(), .interfaces = settings_.interface_ids, .neighbors = 256};
    loop_ = std::make_unique<EventLoop>();
    auto opened = Gateway::open(std::move(*loaded.config), *loop_, {shared_eal(), small, cpus});
    require(opened.has_value(), "{}", opened ? "" : opened.error().message);
    gateway_ = std::move(*opened);
}

Machine::~Machine() {
    current = this;
    gateway_.reset();
    loop_.reset();
}

void Machine::take_turn(const std::function<void()>& action) {
    current = this;
    action();
    settings_.on_turn(*this, false);
    run_workers();
}

void Machine::receive(std::size_t nic, Frame frame) {
    if (Nic& device = nics.at(nic); device.queue.size() < Nic::queue_size) {
        device.queue.push_back(std::move(frame));
    } else {
        ++device.missed;
    }
    if (!wake_workers_.is_set()) {
        wake_workers_.set(timeline().up_to(settings_.longest_sleep));
    }
}

std::vector<std::string> Machine::reload(const std::string& configuration) {
    as_file(configuration);
    std::optional<std::vector<std::string>> errors;
    take_turn(
        [&] { gateway_->reloader().request(false, [&](const ReloadReport& report) { errors = report.errors; }); });
    while (!errors) {
        require(serve_readers(1min), "a reload is not answered");
    }
    return *errors;
}

bool Machine::serve_readers(std::chrono::milliseconds patience) {
    std::vector<int> watched;
    for (const auto& [descriptor, action] : readers) {
        watched.push_back(descriptor);
    }
    const std::vector<int> readable = await_readable(watched, patience);
    for (const int descriptor : readable) {
        if (readers.contains(descriptor)) {
            // Not take_turn(): how often a thread rings depends on real time, which must leave no trace.
            current = this;
            std::function{readers.at(descriptor)}();
            settings_.on_turn(*this, false);
        }
    }
    return !readable.empty();
}

void Machine::stall_workers(bool are_stalled) {
    for (std::size_t index = 0; index < gateway_->dataplane().worker_count(); ++index) {
        gateway_->dataplane().tables().reclaimer.online(index);
    }
    are_workers_stalled_ = are_stalled;
    run_workers();
}

// Between rounds they are asleep, so whatever has been retired is freed at the earliest moment.
void Machine::run_workers() {
    if (are_workers_stalled_) {
        return;
    }
    current = this;
    Dataplane& dataplane = gateway_->dataplane();
    const bool has_packets =
        buffers != 0 || std::ranges::any_of(nics, [](const Nic& nic) { return !nic.queue.empty(); });
    std::uint64_t events = 0;
    for (bool is_busy = true; std::exchange(is_busy, false);) {
        events = 0;
        for (std::size_t index = 0; index < dataplane.worker_count(); ++index) {
            dataplane.tables().reclaimer.online(index);
            is_busy |= dataplane.worker(index).step(timeline().now().time_since_epoch().count());
            dataplane.tables().reclaimer.offline(index);
            events += dataplane.counters(index).events.get();
        }
    }
    if (std::exchange(events_, events) != events && !bell_.is_set()) {
        bell_.set(50us);
    }
    if (has_packets) {
        settings_.on_turn(*this, true);
    }
    for (std::size_t nic = 0; nic < nics.size(); ++nic) {
        for (Buffer& frame : std::exchange(nics[nic].sent, {})) {
            settings_.on_send(nic, std::move(frame));
        }
    }
}

void Machine::ring_bell() {
    if (!is_control_stalled && !has_loop_ended) {
        take_turn(readers.at(gateway_->dataplane().channel().bell().descriptor()));
    }
}

}  // namespace isthmus::simulation
