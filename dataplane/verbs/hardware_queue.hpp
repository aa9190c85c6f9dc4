// An adapter's unreliable-datagram queue pair and its two completion queues: making them, and changing their state.
#pragma once

#include "dataplane/verbs/adapter.hpp"
#include "lib/ib/address_vector.hpp"

struct ibv_cq;
struct ibv_qp;

namespace isthmus::verbs {

/// Why a worker stopped using a queue pair.
struct Fault {
    enum class Kind : std::uint8_t { post_send, post_receive, poll, send, receive };

    Kind kind{};
    int code = 0;  // an error number, or for the last two kinds a completion's status
    std::uint32_t vendor_code = 0;
};

std::string to_string(const Fault& fault);

class HardwareQueue {
public:
    static constexpr unsigned most_segments = 4;

    struct Capacity {
        unsigned depth = 0;  // of each queue; a power of two
        unsigned segments = 0;
        unsigned inline_size = 0;
    };
    struct Keys {
        std::uint16_t pkey_index = 0;
        Qkey qkey;

        bool operator==(const Keys&) const = default;
    };

    /// As deep as the adapter allows, up to `depth`. Its events carry `owner`.
    static Result<HardwareQueue> create(const Adapter& adapter, unsigned depth, void* owner);

    /// From reset to ready.
    Result<> start(const Keys& keys);
    /// The completions that nobody has polled.
    struct Leftovers {
        std::size_t arrivals = 0;
        std::size_t failed_sends = 0;
        std::size_t failed_receives = 0;
        std::optional<Fault> fault;  // that is no flush
    };
    /// Before a reset, which may discard them.
    Leftovers take_leftovers();
    /// Afterwards the adapter touches none of its buffers, and no completion is left.
    Result<> reset();
    Result<> attach(const Gid& group, Lid lid);
    void detach(const Gid& group, Lid lid);

    Qpn qpn() const;
    const Capacity& capacity() const { return capacity_; }
    ibv_qp* pair() const { return pair_.get(); }

private:
    explicit HardwareQueue(const Adapter& adapter);

    const Adapter* adapter_;
    Owned<ibv_cq> sent_;
    Owned<ibv_cq> received_;
    Owned<ibv_qp> pair_;
    Capacity capacity_;
};

}  // namespace isthmus::verbs
