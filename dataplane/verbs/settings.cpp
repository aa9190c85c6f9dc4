#include "dataplane/verbs/settings.hpp"

#include <algorithm>

#include "dataplane/verbs/reliable_hardware.hpp"
#include "dataplane/worker/limits.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus {

Spreading VerbsSettings::spreading() const {
    Spreading result{.workers = workers};
    for (std::size_t pair = 0; pair < std::min(std::max(queue_pairs, connection_owners()), workers.size()); ++pair) {
        result.pollers.push_back(owner_of(pair));
    }
    return result;
}

// Many interfaces share a port's traffic, so they share a budget of buffers too.
unsigned VerbsSettings::queue_depth() const {
    constexpr std::size_t budget = 8192;
    return std::bit_floor(std::clamp<std::size_t>(budget / std::max<std::size_t>(queue_pairs, 1), 128, 1024));
}

unsigned VerbsSettings::buffers_in_send_queues() const {
    return queue_pairs * queue_depth() + connection_owners() * ReliableSettings::queued_buffers +
           (worker_count - 1) * spreading().packets_per_worker();
}

Pool::Shape VerbsSettings::pool_shape() const {
    const std::size_t being_spread = (workers.size() - 1) * spreading().packets_per_worker();
    // Those in the shared receive queue, and the further segments of the messages that have left it.
    constexpr std::size_t per_owner =
        verbs::SharedHardware::most_receives * verbs::SharedHardware::scattered + ReliableSettings::arriving_buffers;
    return {static_cast<unsigned>(queue_pairs * queue_depth() + connection_owners() * per_owner + being_spread +
                                  in_adapters + limits::buffers_beyond_receiving(worker_count)),
            largest_ib_mtu + roce_overhead};  // with room for a software port's trailer
}

// That counts two rings from each poller to itself, which are never made, and so covers a connection owner's own.
std::size_t VerbsSettings::memory() const {
    return pool_shape().memory() + spreading().memory(worker_count);
}

}  // namespace isthmus
