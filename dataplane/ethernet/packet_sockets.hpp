// Mends the sockets of DPDK's af_packet driver, which has no setting for any of this.
//
// The driver puts them in a fanout group that reassembles IPv4 fragments, so that a router gets packets larger than
// any frame, cut short. The group moves flows between queues under load, which reorders them. Its number comes from
// the process id, and can clash with another gateway's. And what the kernel drops for a full ring is not counted.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace isthmus {

class PacketSockets {
public:
    /// Calls `probe`, and takes charge of the fanout of any packet socket that it opens.
    static PacketSockets opened_by(const std::function<void()>& probe);

    /// Frames that found the ring full. The sockets must still be open.
    std::uint64_t missed() const;

    /// For setsockopt() alone.
    int join_fanout(int socket);

private:
    std::vector<int> sockets_;  // the driver's own
    mutable std::uint64_t missed_ = 0;
};

}  // namespace isthmus
