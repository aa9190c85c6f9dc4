// A port of a real InfiniBand or RoCE adapter, through libibverbs and libibumad.
#pragma once

#include "dataplane/descriptor.hpp"
#include "dataplane/dpdk/pool.hpp"
#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/fabric/port_events.hpp"
#include "dataplane/port_statistics.hpp"
#include "dataplane/verbs/adapter.hpp"
#include "dataplane/verbs/gid_mirror.hpp"
#include "dataplane/verbs/settings.hpp"
#include "dataplane/worker/handover.hpp"
#include "lib/base/time.hpp"

struct ibv_async_event;

namespace isthmus {

class Channel;

namespace verbs {
class MadChannel;
class ReliableQueues;
class ReliableService;
class SupervisedPair;
struct Session;
}  // namespace verbs

class VerbsPort final : public FabricPort {
public:
    using Warner = std::function<void(const std::string&)>;
    /// Makes what AddressVector::resolved needs. It waits for the network, and may run on any thread.
    using Resolver = std::function<Result<std::shared_ptr<const void>>()>;

    struct Statistics {
        PortStatistics traffic;
        std::size_t queue_pairs = 0;  // without the spare ones
        std::uint64_t restarts = 0;   // of queue pairs, after an error
        std::uint64_t reopenings = 0;
        unsigned queue_depth = 0;  // zero while the adapter is out of service
        unsigned inline_size = 0;
    };

    static Result<std::unique_ptr<VerbsPort>> open(const VerbsSettings& settings, Reclaimer& reclaimer,
                                                   Channel& channel, Warner warn);
    ~VerbsPort() override;

    /// Once every pool of the process exists: registers them, and makes the queue pairs.
    Result<> start();
    /// Once the workers have ended, and before any pool goes.
    void stop();

    void poll(Worker& worker, Burst<Completion>& completions) override;
    void post_send(Worker& worker, std::span<SendRequest> requests) override;

    LinkLayer link_layer() const override { return link_layer_; }
    Result<> check_active() const override;
    Result<PortInfo> query_port() const override;
    const GidTable& gids() const override { return gids_.table(); }
    Result<std::unique_ptr<QueuePair>> create_queue_pair(std::uint32_t context, std::optional<Qpn> qpn) override;
    Result<> check_connectable() const override;
    Result<std::unique_ptr<ReliablePair>> create_reliable_pair(const ReliablePair::Settings& settings) override;
    std::optional<ConnectionNews> poll_connection_news() override;
    Result<> send_mad(const AddressVector& to, const Mad& mad, Pkey pkey) override;
    std::optional<ReceivedMad> receive_mad() override;
    std::optional<PortEvent> poll_event() override;
    bool shares_memberships() const override;
    Spreading spreading() const override { return settings_.spreading(); }

    /// Readable when poll_event() or receive_mad() has something to do.
    int descriptor() const { return news_.get(); }
    /// RoCE.
    Result<Resolver> resolver_for(const AddressVector& to) const;

    verbs::GidMirror& mirror() { return gids_; }
    const verbs::GidMirror& mirror() const { return gids_; }
    Guid guid() const { return guid_; }
    const std::string& driver() const { return driver_; }
    std::uint16_t mtu() const { return events_.port().mtu; }
    const Pool& pool() const { return pool_; }
    Statistics statistics() const;

private:
    /// What one worker polls.
    struct alignas(64) Share {
        std::vector<verbs::SupervisedPair*> pairs;
        verbs::ReliableQueues* reliable = nullptr;
        std::size_t first = 0;
    };

    VerbsPort(const VerbsSettings& settings, std::shared_ptr<verbs::Adapter> adapter, Reclaimer& reclaimer,
              Channel& channel, Warner warn);
    void post_run(Worker& worker, std::span<SendRequest> requests);

    Result<> enter_service(std::shared_ptr<verbs::Adapter> adapter);
    void offer_connections();
    void leave_service(const Error& cause);
    /// False until every worker has let go.
    bool close_session();
    void reopen(Instant now);
    Result<> maintain(Instant now);
    Result<> read_events();
    Result<> on_event(const ibv_async_event& event);
    Result<> read_port();
    void watch(int descriptor, bool wanted) const;

    VerbsSettings settings_;
    Warner warn_;
    LinkLayer link_layer_;
    Guid guid_;
    std::string driver_;
    Pool pool_;
    verbs::GidMirror gids_;
    PortEvents events_;
    Descriptor news_;

    std::shared_ptr<verbs::Adapter> unstarted_;
    std::unique_ptr<verbs::Session> session_;
    std::unique_ptr<verbs::MadChannel> mads_;
    std::vector<std::unique_ptr<verbs::SupervisedPair>> pairs_;
    std::unique_ptr<verbs::ReliableService> reliable_;  // if an interface is in connected mode
    std::vector<Share> shares_;                         // by worker
    Handover<SendRequest> handover_;

    std::optional<Error> outage_;
    bool must_register_ = false;
    bool has_new_pkeys_ = false;  // perhaps
    Instant next_reading_;
    Instant next_opening_;
    unsigned failed_openings_ = 0;
    std::uint64_t reopenings_ = 0;
};

}  // namespace isthmus
