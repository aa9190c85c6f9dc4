#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "lib/base/drop.hpp"

namespace isthmus {

/// Written by one thread and read by any, so counting is a plain addition. It orders no other memory.
class Counter {
public:
    void add(std::uint64_t amount = 1) { value_.store(get() + amount, std::memory_order_relaxed); }
    std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<std::uint64_t> value_{0};
};

class DropCounters {
public:
    void add(Drop reason, std::uint64_t packets = 1) { counters_[static_cast<std::size_t>(reason)].add(packets); }
    std::uint64_t get(Drop reason) const { return counters_[static_cast<std::size_t>(reason)].get(); }

private:
    std::array<Counter, drop_count> counters_;
};

struct Traffic {
    Counter packets;
    Counter bytes;

    void add(std::uint64_t count, std::uint64_t size) {
        packets.add(count);
        bytes.add(size);
    }
};

/// A cache line each, or two workers' counters could share one.
struct alignas(64) InterfaceCounters {
    Traffic received;
    Traffic sent;
};

struct WorkerCounters {
    explicit WorkerCounters(std::size_t interface_count) : interfaces(interface_count) {}

    Counter packets;  // from devices
    Counter bursts;
    Counter handed_packets;  // from other workers
    Counter busy_cycles;
    Counter events;
    Counter commands;
    DropCounters drops;
    std::vector<InterfaceCounters> interfaces;
    Counter rests;  // rounds without traffic, which show that it is alive
};

}  // namespace isthmus
