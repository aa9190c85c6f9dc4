// Whose turn it is to touch an adapter's queues. Their worker runs them. The control thread has them only while they
// stand still, to start them or to take their buffers back. Neither waits for the other.
//
// Each hands the turn over with a release and takes it with an acquire, so it finds the queues as the other left them.
#pragma once

#include "dataplane/verbs/hardware_queue.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus::verbs {

class TakingTurns {
public:
    explicit TakingTurns(std::size_t owner) : owner_(owner) {}

    std::size_t owner() const { return owner_; }

    bool is_stopped() const { return turn_.load(std::memory_order_acquire) == Turn::control; }
    /// While stopped.
    void run() { turn_.store(Turn::worker, std::memory_order_release); }
    /// The worker stops them in its next round, and then tells the control thread.
    void recall() {
        Turn running = Turn::worker;
        turn_.compare_exchange_strong(running, Turn::recalled);
    }
    /// Once the workers have ended.
    void seize() { turn_.store(Turn::control); }
    /// While stopped: why the worker stopped them, unless it was asked to.
    std::optional<Fault> take_fault() { return std::exchange(fault_, std::nullopt); }

protected:
    bool is_running(Worker& worker) {
        const Turn turn = turn_.load(std::memory_order_acquire);
        if (turn == Turn::recalled) [[unlikely]] {
            stop(worker, std::nullopt);
        }
        return turn == Turn::worker;
    }

    /// If the news is lost, the control thread's timer finds out.
    [[gnu::cold]] void stop(Worker& worker, const std::optional<Fault>& fault) {
        fault_ = fault;
        turn_.store(Turn::control, std::memory_order_release);
        worker.tell_control(EventClass::port_news, event::PortNews{});
    }

private:
    enum class Turn : std::uint8_t { control, worker, recalled };

    const std::size_t owner_;
    std::atomic<Turn> turn_{Turn::control};
    std::optional<Fault> fault_;
};

}  // namespace isthmus::verbs
