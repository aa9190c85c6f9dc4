// The reliable-connection half of the fabric boundary. Messages pass through the port's post_send() and poll(), like
// datagrams. Everything here is for the control thread.
#pragma once

#include <memory>

#include "dataplane/fabric/connection_news.hpp"
#include "lib/base/result.hpp"
#include "lib/ib/address_vector.hpp"
#include "lib/rc/memory_region.hpp"
#include "lib/rc/parameters.hpp"

namespace isthmus {

class AddressHandle;

/// A request of the control thread's own.
struct Work {
    rc::Operation operation{};
    std::optional<std::uint32_t> immediate;
    std::uint64_t address = 0;  // for a Write or a Read, with the key
    std::uint32_t key = 0;
    std::uint32_t read_size = 0;
};

/// The end of a Work, or the arrival of a message for the control thread.
struct WorkResult {
    rc::Operation operation{};
    bool is_arrival = false;  // of a Send, or of a Write with immediate data
    std::optional<std::uint32_t> immediate;
    Duration took{};  // from its first packet to its acknowledgement, as the worker timed it
};

/// A queue pair for one connection. Destroying it ends that at once: what is still queued is counted and dropped.
class ReliablePair {
public:
    /// The context of a pair whose messages go to the control thread. Only such a pair takes Work.
    static constexpr std::uint32_t for_control = UINT32_MAX - 1;

    struct Settings {
        std::uint32_t context = 0;  // comes back in its completions
        Pkey pkey;
        std::uint32_t largest_message = 0;  // that it receives
        std::uint64_t affinity = 0;         // pairs with the same value belong to the same worker
        std::vector<std::shared_ptr<rc::MemoryRegion>> regions;
    };

    /// A message counts as sent once it is acknowledged.
    struct Statistics {
        std::size_t worker = 0;
        std::uint64_t tx_messages = 0;
        std::uint64_t tx_bytes = 0;
        std::uint64_t rx_messages = 0;
        std::uint64_t rx_bytes = 0;
        // An adapter keeps these to itself.
        std::uint64_t retransmissions = 0;  // packets
        std::uint64_t tx_cnps = 0;
        std::uint64_t rx_cnps = 0;
        std::uint64_t rate_limit = 0;  // in bits a second; zero while there is none
    };

    virtual ~ReliablePair() = default;

    virtual Qpn qpn() const = 0;
    /// Once. From then on it receives and may send. `to` is a resolved path.
    virtual Result<> connect(const AddressVector& to, const rc::Parameters& parameters) = 0;
    /// After connect(). The handle may outlive the pair; what is then sent with it is counted and dropped.
    virtual std::unique_ptr<AddressHandle> create_address_handle() = 0;
    /// From now on it sends nothing while `earlier` has a message that is not yet acknowledged, so that traffic can
    /// move from that pair to this one in order. Both have the same affinity. Either may be destroyed first.
    virtual void follow(ReliablePair& earlier) = 0;
    virtual Statistics statistics() const = 0;

    /// Only a software port has these. Each Work ends in one WorkResult, in order, unless the pair fails.
    virtual Result<> post(const Work& work, Bytes payload) = 0;
    /// Without any left, a message for the control thread gets an RNR NAK.
    virtual void add_receives(unsigned count) = 0;
};

}  // namespace isthmus
