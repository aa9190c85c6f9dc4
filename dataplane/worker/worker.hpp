// One pinned poll loop, and the services that it gives the stages. While it has traffic a worker never locks,
// allocates from the heap, logs or makes a system call of its own.
#pragma once

#include <rte_cycles.h>

#include "dataplane/burst.hpp"
#include "dataplane/dpdk/mbuf.hpp"
#include "dataplane/tables/tables.hpp"
#include "dataplane/worker/counters.hpp"
#include "dataplane/worker/event_limiter.hpp"
#include "dataplane/worker/hold_queue.hpp"
#include "dataplane/worker/mailbox.hpp"

namespace isthmus {

namespace capture {
class Taps;
}

class alignas(RTE_CACHE_LINE_SIZE) Worker {
public:
    struct Surroundings {
        std::size_t index;
        const Tables& tables;
        Mailbox& mailbox;
        const Doorbell& control_bell;
        rte_mempool* spare;
        std::size_t interface_count;
        bool may_sleep;
    };

    explicit Worker(const Surroundings& surroundings);

    /// Before the loop starts. It polls `ports`, and may send to any with an index below `port_count`.
    void serve(std::vector<Port*> ports, std::size_t port_count);
    void run(const std::atomic<bool>& stop);
    /// One round of the loop. False if there was nothing to do.
    bool step(std::uint64_t now = rte_rdtsc());

    std::size_t index() const { return index_; }
    const Tables& tables() const { return tables_; }
    HoldQueue& holds() { return holds_; }
    const HoldQueue& holds() const { return holds_; }
    const WorkerCounters& counters() const { return counters_; }
    /// Small buffers, for headers, trailers and clones.
    rte_mempool* spare() const { return spare_; }

    /// Null unless something is being captured. The control thread sets it, and retires what it replaces.
    const capture::Taps* taps() const { return taps_.load(std::memory_order_acquire); }
    void set_taps(const capture::Taps* taps) { taps_.store(taps, std::memory_order_release); }

    /// The timestamp counter, read once a round.
    std::uint64_t now() const { return now_; }
    std::uint64_t cycles_in(Duration time) const { return cycles_per_microsecond_ * time.count() / 1000; }

    void note_work(std::size_t items) { work_ += items; }
    void note_received(std::size_t frames) {
        if (frames != 0) {
            note_work(frames);
            counters_.packets.add(frames);
            counters_.bursts.add();
        }
    }
    void note_handed(std::size_t packets) {
        if (packets != 0) {
            note_work(packets);
            counters_.handed_packets.add(packets);
        }
    }
    InterfaceCounters& traffic(InterfaceId interface) {
        return counters_.interfaces[static_cast<std::size_t>(interface)];
    }

    /// Queues packets for their ports, which get them before the round ends.
    void send(std::span<const Outbound> packets);
    void send(rte_mbuf* mbuf, EtherType type, const Endpoint& endpoint) {
        const Outbound packet{mbuf, &endpoint, type};
        send(std::span{&packet, 1});
    }

    void count_drop(Drop reason) { counters_.drops.add(reason); }
    [[gnu::cold]] void drop(rte_mbuf* mbuf, Drop reason);
    void drop(std::span<rte_mbuf*> mbufs, Drop reason) {
        for (rte_mbuf* mbuf : mbufs) {
            drop(mbuf, reason);
        }
    }
    /// Drops the packet, and has its sender told if the rate limit allows.
    [[gnu::cold]] void reject(const Packet& packet, Drop reason, IcmpError error, std::uint16_t mtu = 0);

    /// Gives the control thread an event with its mbuf, or drops that.
    void punt(EventClass event_class, const Event& event, rte_mbuf* mbuf);
    /// Returns why the event was not taken. It counts against the rate limit once for each buffer that it keeps.
    std::optional<Drop> tell_control(EventClass event_class, const Event& event, unsigned buffers = 1);

private:
    struct alignas(RTE_CACHE_LINE_SIZE) Output {
        Port* port = nullptr;
        Burst<Outbound> packets;
    };

    void note_drop(const rte_mbuf* mbuf, Drop reason);
    void flush(Output& output);
    void flush_all();
    void run_commands();
    void rest(std::uint64_t quiet_cycles);

    std::size_t index_;
    const Tables& tables_;
    Mailbox& mailbox_;
    const Doorbell& control_bell_;
    rte_mempool* spare_;
    bool may_sleep_;
    std::uint64_t cycles_per_microsecond_;

    std::vector<Port*> ports_;
    std::vector<Output> outputs_;  // by port
    std::atomic<const capture::Taps*> taps_{nullptr};
    std::uint64_t now_ = 0;
    std::size_t work_ = 0;
    bool control_needs_waking_ = false;
    WorkerCounters counters_;
    EventLimiter limiter_;
    HoldQueue holds_;
};

}  // namespace isthmus
