// An adapter's reliable queue pairs, and the queues that those of one worker share: making them, and changing their
// state.
#pragma once

#include <infiniband/verbs.h>

#include "dataplane/verbs/adapter.hpp"
#include "lib/rc/parameters.hpp"

namespace isthmus::verbs {

class SharedHardware {
public:
    /// Of a receive: enough for the largest IPoIB message.
    static constexpr unsigned scattered = 16;
    /// Of a send: those, and a header and a trailer of their own.
    static constexpr unsigned most_gathered = scattered + 2;
    static constexpr unsigned most_receives = 256;
    static constexpr unsigned deepest_send_queue = 64;

    struct Capacity {
        unsigned receives = 0;
        unsigned send_depth = 0;  // of each pair
        unsigned gathered = 0;
        unsigned queued_buffers = 0;  // of all pairs' sends
    };

    static Result<SharedHardware> create(const Adapter& adapter);

    /// It receives nothing yet.
    Result<Owned<ibv_qp>> create_pair(std::uint16_t pkey_index) const;

    const Capacity& capacity() const { return capacity_; }
    ibv_cq* sent() const { return sent_.get(); }
    ibv_cq* received() const { return received_.get(); }
    ibv_srq* receives() const { return receives_.get(); }

private:
    explicit SharedHardware(const Adapter& adapter) : adapter_(&adapter) {}

    const Adapter* adapter_;
    Owned<ibv_cq> sent_{nullptr, ibv_destroy_cq};
    Owned<ibv_cq> received_{nullptr, ibv_destroy_cq};
    Owned<ibv_srq> receives_{nullptr, ibv_destroy_srq};
    Capacity capacity_;
};

/// Makes it ready to send. On RoCE this waits while the kernel resolves the address. Returns an error number.
int connect_pair(ibv_qp* pair, const ibv_ah_attr& to, const rc::Parameters& parameters);
/// Puts it into the error state, in which all that it has taken completes.
void halt_pair(ibv_qp* pair);

}  // namespace isthmus::verbs
