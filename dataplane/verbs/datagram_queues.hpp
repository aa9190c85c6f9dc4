// The two work queues of one queue pair, and whose turn it is to touch them. Its worker runs them. The control thread
// has them only while they stand still, to start them or to take their buffers back. Neither waits for the other.
#pragma once

#include "dataplane/verbs/receive_queue.hpp"
#include "dataplane/verbs/send_queue.hpp"

namespace isthmus::verbs {

class DatagramQueues {
public:
    DatagramQueues(std::size_t owner, rte_mempool* pool) : sends(pool), receives(pool), owner_(owner) {}

    std::size_t owner() const { return owner_; }
    /// The owner.
    void poll(Worker& worker, Burst<Completion>& completions);
    /// The owner.
    void post(Worker& worker, std::span<SendRequest> requests);

    bool is_stopped() const { return turn_.load(std::memory_order_acquire) == Turn::control; }
    /// While stopped.
    void run() { turn_.store(Turn::worker, std::memory_order_release); }
    /// The worker stops them in its next round, and then tells the control thread.
    void recall();
    /// Once the workers have ended.
    void seize() { turn_.store(Turn::control); }
    /// While stopped: why the worker stopped them, unless it was asked to.
    std::optional<Fault> take_fault() { return std::exchange(fault_, std::nullopt); }

    SendQueue sends;
    ReceiveQueue receives;
    Published<Acceptance> acceptance;

private:
    enum class Turn : std::uint8_t { control, worker, recalled };

    bool is_running(Worker& worker);
    [[gnu::cold]] void stop(Worker& worker, const std::optional<Fault>& fault);

    const std::size_t owner_;
    std::atomic<Turn> turn_{Turn::control};
    std::optional<Fault> fault_;
};

}  // namespace isthmus::verbs
