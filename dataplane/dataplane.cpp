#include "dataplane/dataplane.hpp"

#include <pthread.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

Pool::Shape spare_shape(const Dataplane::Settings& settings) {
    // A queued frame may have a header, a clone and a trailer. The longest header is an IPv4 fragment's.
    return {static_cast<unsigned>(4096 + settings.in_send_queues +
                                  settings.workers * 3 * (limits::handover_frames + Pool::cached_per_thread)),
            128};
}

}  // namespace

std::size_t Dataplane::Settings::memory() const {
    constexpr std::size_t for_dpdk_itself = 32 << 20;
    constexpr std::size_t rings_per_worker = 1 << 20;
    return for_dpdk_itself + workers * rings_per_worker + Channel::pool_shape(in_send_queues).memory() +
           spare_shape(*this).memory();
}

Dataplane::Dataplane(const Settings& settings)
    : tables_(settings.workers, settings.interfaces, settings.neighbors),
      channel_(settings.workers, settings.in_send_queues, tables_.reclaimer),
      spare_(spare_shape(settings), SOCKET_ID_ANY) {
    for (std::size_t index = 0; index < settings.workers; ++index) {
        workers_.push_back(std::make_unique<Worker>(Worker::Surroundings{.index = index,
                                                                         .tables = tables_,
                                                                         .mailbox = channel_.mailbox(index),
                                                                         .control_bell = channel_.bell(),
                                                                         .spare = spare_.get(),
                                                                         .interface_count = settings.interfaces,
                                                                         .may_sleep = settings.may_sleep}));
    }
}

Dataplane::~Dataplane() {
    stop();
}

void Dataplane::serve(const std::vector<Port*>& ports) {
    for (const auto& worker : workers_) {
        worker->serve(ports, port_count_);
    }
}

void Dataplane::start() {
    stop_ = false;
    const auto run = [](void* argument) {
        auto& self = *static_cast<Dataplane*>(argument);
        const std::size_t index = rte_lcore_id() - 1;
        pthread_setname_np(pthread_self(), ("worker-" + std::to_string(index)).c_str());
        self.worker(index).run(self.stop_);
        return 0;
    };
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        if (rte_eal_remote_launch(run, this, index + 1) != 0) {
            throw std::runtime_error{"a worker's lcore is missing; choose CPUs with `cpus`, and not in `eal`"};
        }
    }
}

void Dataplane::stop() {
    stop_ = true;
    rte_eal_mp_wait_lcore();
}

const WorkerCounters& Dataplane::counters(std::size_t worker) const {
    return workers_.at(worker)->counters();
}

void Dataplane::clear_counters(InterfaceId interface) {
    for (const auto& worker : workers_) {
        std::construct_at(&worker->traffic(interface));
    }
}

std::size_t Dataplane::held_packets(std::size_t worker) const {
    return std::as_const(*workers_.at(worker)).holds().packet_count();
}

std::uint64_t Dataplane::dropped(Drop reason) const {
    std::uint64_t total = channel_.drops().get(reason);
    for (const auto& worker : workers_) {
        total += worker->counters().drops.get(reason);
    }
    return total;
}

}  // namespace isthmus
