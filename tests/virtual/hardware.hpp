// What the stand-ins for DPDK's devices and pools, and for libevent, see of the machine whose turn it is.
#pragma once

#include <deque>
#include <memory>

#include "lib/net/ip_packet.hpp"
#include "tests/virtual/timeline.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace isthmus::simulation {

/// Names the packet in a frame, and follows it into its buffer. Zero for those that nobody follows.
using Tag = std::uint32_t;

/// How a device hands a frame over.
enum class Shape : std::uint8_t {
    plain,
    tight,     // the buffer ends where the frame does, so that AddressSanitizer sees a read beyond it
    chained,   // in two tight buffers
    stripped,  // tight, and with the VLAN tag in the mbuf
};

struct Frame {
    std::shared_ptr<const Buffer> bytes;
    Tag tag = 0;
    Shape shape = Shape::plain;
};

/// Port N of a configuration is `device: net_nullN`. It has one queue each way.
struct Nic {
    static constexpr std::size_t queue_size = 1024;

    std::deque<Frame> queue;
    std::uint64_t missed = 0;
    bool has_link = true;
    rte_mempool* pool = nullptr;
    std::vector<Buffer> sent;  // in this turn
};

class Hardware {
public:
    std::array<Nic, 3> nics;
    unsigned allocation_failures = 0;  // in percent, of buffers other than those for receiving
    std::size_t buffers = 0;           // in use
    std::vector<Tag> unsent;           // of buffers that were freed in this turn, and had never gone out as datagrams
    std::size_t table_objects = 0;     // endpoints, address handles and the nodes of route tables
    bool is_control_stalled = false;
    bool has_loop_ended = false;
    std::map<int, std::function<void()>> readers;  // by descriptor

    /// Calls `action` as the control thread.
    virtual void take_turn(const std::function<void()>& action) = 0;

    static Hardware* current;

protected:
    ~Hardware() = default;
};

/// A buffer for `size` bytes and the headroom, or one of the pool's own size. Null if the pool is empty.
rte_mbuf* take_buffer(rte_mempool* pool, std::optional<std::size_t> size, Tag tag);
/// The segment's bytes have left the machine, for good.
void note_sent(rte_mbuf* segment);

}  // namespace isthmus::simulation
