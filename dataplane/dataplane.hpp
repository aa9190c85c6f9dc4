// The workers, and what they share with the control thread.
#pragma once

#include "dataplane/tables/tables.hpp"
#include "dataplane/worker/channel.hpp"

namespace isthmus {

class Dataplane {
public:
    struct Settings {
        std::size_t workers = 1;
        std::size_t interfaces = 0;
        std::size_t neighbors = 0;
        unsigned in_send_queues = 0;  // buffers that the devices may keep
        bool may_sleep = true;

        /// What it takes of DPDK's heap, without the ports.
        std::size_t memory() const;
    };

    explicit Dataplane(const Settings& settings);
    Dataplane(const Dataplane&) = delete;
    Dataplane& operator=(const Dataplane&) = delete;
    ~Dataplane();

    /// An index for a new port.
    std::size_t next_port_index() { return port_count_++; }
    /// Once every port has been made. These are polled; the others are reached through them.
    void serve(const std::vector<Port*>& ports);

    /// Runs each worker on its lcore. The ports must outlive the call to stop().
    void start();
    void stop();

    Tables& tables() { return tables_; }
    const Tables& tables() const { return tables_; }
    Channel& channel() { return channel_; }
    const Channel& channel() const { return channel_; }
    std::size_t worker_count() const { return workers_.size(); }
    Worker& worker(std::size_t index) { return *workers_.at(index); }
    const WorkerCounters& counters(std::size_t worker) const;
    /// For an id that no worker has met for a long time.
    void clear_counters(InterfaceId interface);
    std::size_t held_packets(std::size_t worker) const;
    const Pool& spare_pool() const { return spare_; }
    /// Of the workers and the control thread.
    std::uint64_t dropped(Drop reason) const;

private:
    Tables tables_;
    Channel channel_;
    Pool spare_;
    std::vector<std::unique_ptr<Worker>> workers_;
    std::size_t port_count_ = 0;
    std::atomic<bool> stop_{false};
};

}  // namespace isthmus
