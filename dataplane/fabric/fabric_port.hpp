// The boundary between IPoIB and a fabric, shaped like verbs so that an adapter and the software transport both fit
// behind it. Workers cross it once a burst; everything else is for the control thread.
#pragma once

#include <memory>
#include <vector>

#include "dataplane/burst.hpp"
#include "dataplane/fabric/mad_origin.hpp"
#include "dataplane/fabric/reliable_pair.hpp"
#include "dataplane/ip/spreading.hpp"
#include "dataplane/port.hpp"
#include "lib/ib/address_vector.hpp"
#include "lib/ib/management.hpp"
#include "lib/ib/port_info.hpp"

namespace isthmus {

/// Addresses messages from one queue pair to one other, or to a group. It must outlive the sends that use it.
class AddressHandle {
public:
    explicit AddressHandle(bool reliable = false) : is_reliable(reliable) {}
    virtual ~AddressHandle() = default;

    /// A software port's has two cache lines.
    void prefetch() const {
        __builtin_prefetch(this);
        __builtin_prefetch(reinterpret_cast<const char*>(this) + 64);
    }

    const bool is_reliable;
};

struct SendRequest {
    rte_mbuf* mbuf = nullptr;
    const AddressHandle* handle = nullptr;
    std::uint32_t flow = 0;  // packets with the same value take the same path
};

/// A message that passed every check, with the transport's headers and trailer off. It may be a chain.
struct Completion {
    /// The context of QP1. Its mbufs begin with a MadOrigin.
    static constexpr std::uint32_t management = UINT32_MAX;

    rte_mbuf* mbuf = nullptr;
    std::uint32_t context = 0;  // of the queue pair
    GidIndex entry;             // the one that it matched
    Qpn source;
    NetworkType network{};
    bool multicast = false;
    Lid source_lid;  // zero on RoCE
};

/// An unreliable-datagram queue pair. It receives nothing until it is configured, and nothing once it is destroyed.
class QueuePair {
public:
    struct Attributes {
        Pkey pkey;
        Qkey qkey;
        std::uint16_t mtu = 0;
        std::vector<GidIndex> entries;  // those that it accepts, and may send through
        bool has_own_qkey = false;      // no other link uses it
    };

    virtual ~QueuePair() = default;

    /// It may change while the port is down.
    virtual Qpn qpn() const = 0;
    virtual Result<> configure(const Attributes& attributes) = 0;
    /// Makes it as it was before it was configured, but for its attachments.
    virtual void reset() = 0;
    virtual Result<std::unique_ptr<AddressHandle>> create_address_handle(const AddressVector& to, Qpn qpn) = 0;
    /// Attachments are counted, and may be made before it is configured. A queue pair never gets its own multicast
    /// back.
    virtual Result<> attach(const AddressVector& group) = 0;
    virtual void detach(const AddressVector& group) = 0;
};

class FabricPort {
public:
    FabricPort() = default;
    FabricPort(const FabricPort&) = delete;
    FabricPort& operator=(const FabricPort&) = delete;
    virtual ~FabricPort() = default;

    /// Worker.
    virtual void poll(Worker& worker, Burst<Completion>& completions) = 0;
    /// Worker: sends or drops each, and never blocks.
    virtual void post_send(Worker& worker, std::span<SendRequest> requests) = 0;

    virtual LinkLayer link_layer() const = 0;
    /// Fails while what is sent would be lost in silence.
    virtual Result<> check_active() const = 0;
    /// Fails at once where there is no subnet management.
    virtual Result<PortInfo> query_port() const = 0;
    /// Valid until the table next changes.
    virtual const GidTable& gids() const = 0;
    /// `context` comes back in its completions. Without a QPN it gets the lowest free one.
    virtual Result<std::unique_ptr<QueuePair>> create_queue_pair(std::uint32_t context, std::optional<Qpn> qpn) = 0;
    /// Why the port can have no reliable connections, with the remedy. It may change with an event.
    virtual Result<> check_connectable() const = 0;
    /// Its QPN is not one that was in use lately.
    virtual Result<std::unique_ptr<ReliablePair>> create_reliable_pair(const ReliablePair::Settings& settings) = 0;
    /// For news that no worker brings.
    virtual std::optional<ConnectionNews> poll_connection_news() { return std::nullopt; }
    /// Sends with the port's key for the partition of `pkey`. Fails at once for a class that the link layer does not
    /// carry.
    virtual Result<> send_mad(const AddressVector& to, const Mad& mad, Pkey pkey) = 0;
    /// For a port whose QP1 is the kernel's. The others complete their MADs in poll().
    virtual std::optional<ReceivedMad> receive_mad() { return std::nullopt; }
    virtual std::optional<PortEvent> poll_event() = 0;

    /// Whether others join groups with this port's GID. The subnet administrator cannot tell their memberships from
    /// ours.
    virtual bool shares_memberships() const { return false; }
    /// For a port whose queue pairs each have one worker.
    virtual Spreading spreading() const { return {}; }
};

}  // namespace isthmus
