#include "dataplane/verbs/datagram_queues.hpp"

#include "dataplane/worker/worker.hpp"

namespace isthmus::verbs {

void DatagramQueues::poll(Worker& worker, Burst<Completion>& completions) {
    if (!is_running(worker)) [[unlikely]] {
        return;
    }
    std::optional<Fault> fault = sends.is_idle() ? std::nullopt : sends.complete(worker);
    if (!fault && completions.room() >= burst_size) {
        fault = receives.poll(worker, *acceptance.get(), completions);
    }
    if (fault) [[unlikely]] {
        stop(worker, fault);
    }
}

void DatagramQueues::post(Worker& worker, std::span<SendRequest> requests) {
    if (!is_running(worker)) [[unlikely]] {
        for (const SendRequest& request : requests) {
            worker.drop(request.mbuf, Drop::queue_pair_down);
        }
    } else if (const auto fault = sends.post(worker, requests)) [[unlikely]] {
        stop(worker, fault);
    }
}

void DatagramQueues::recall() {
    Turn running = Turn::worker;
    turn_.compare_exchange_strong(running, Turn::recalled);
}

bool DatagramQueues::is_running(Worker& worker) {
    const Turn turn = turn_.load(std::memory_order_acquire);
    if (turn == Turn::recalled) [[unlikely]] {
        stop(worker, std::nullopt);
    }
    return turn == Turn::worker;
}

// If the news is lost, the control thread's timer finds out.
void DatagramQueues::stop(Worker& worker, const std::optional<Fault>& fault) {
    fault_ = fault;
    turn_.store(Turn::control, std::memory_order_release);
    worker.tell_control(EventClass::port_news, event::PortNews{});
}

}  // namespace isthmus::verbs
