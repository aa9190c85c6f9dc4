#pragma once

#include "dataplane/dpdk/pool.hpp"
#include "dataplane/fabric/reliable_settings.hpp"
#include "dataplane/ip/spreading.hpp"
#include "lib/ib/adapter_name.hpp"
#include "lib/roce/kernel_gids.hpp"

namespace isthmus {

/// What a verbs port is made from, and the sizes that follow.
struct VerbsSettings {
    AdapterName adapter;
    std::vector<GidSelector> gids;  // RoCE
    std::size_t queue_pairs = 0;
    std::vector<std::size_t> workers;  // those that own its queue pairs, and share what these receive
    std::size_t worker_count = 1;      // of the gateway
    std::size_t first_owner = 0;       // so that the ports do not all begin with the same worker
    unsigned in_adapters = 0;          // buffers that the send queues of all adapters may keep
    ReliableSettings reliable;

    std::size_t owner_of(std::size_t queue_pair) const { return workers[(first_owner + queue_pair) % workers.size()]; }
    /// Each of the workers owns some, if there are any.
    std::size_t connection_owners() const { return reliable.ipoib_pairs == 0 ? 0 : workers.size(); }
    Spreading spreading() const;
    /// Of each work queue, if the adapter allows it.
    unsigned queue_depth() const;
    /// With those on their way to a queue pair's owner.
    unsigned buffers_in_send_queues() const;
    Pool::Shape pool_shape() const;
    /// What it takes of DPDK's heap.
    std::size_t memory() const;
};

}  // namespace isthmus
