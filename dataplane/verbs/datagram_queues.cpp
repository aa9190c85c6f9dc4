#include "dataplane/verbs/datagram_queues.hpp"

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

}  // namespace isthmus::verbs
