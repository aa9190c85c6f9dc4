// The control thread's side of an adapter's reliable connections: it makes their queue pairs, and takes them apart in
// the steps that a shared receive queue needs.
#pragma once

#include <list>

#include "dataplane/verbs/cm_channel.hpp"
#include "dataplane/verbs/reliable_queues.hpp"
#include "dataplane/verbs/settings.hpp"

namespace isthmus::verbs {

class ReliableService {
public:
    ReliableService(const FabricPort& port, Surroundings surroundings, const VerbsSettings& settings,
                    rte_mempool* pool);
    ReliableService(const ReliableService&) = delete;
    ReliableService& operator=(const ReliableService&) = delete;
    ~ReliableService() = default;

    /// If the adapter or the kernel refuses, check_usable() says why. The session outlives the next close().
    void open(const Session& session);
    /// Fails every pair, and lets go of the adapter and of all buffers. False until all threads have let go.
    bool close();
    /// Once the workers have ended: close() then succeeds.
    void seize();
    /// It stays as it was while the adapter is out of service.
    const Result<>& check_usable() const { return usable_; }
    /// Whether what kept open() from succeeding may have passed: ib_cm, or a device that had not quite come back.
    bool is_worth_retrying() const { return !usable_ && may_recover_ && !is_kernel_cm_loaded(); }

    /// It must not outlive this.
    Result<std::unique_ptr<ReliablePair>> create_pair(const ReliablePair::Settings& settings);
    std::optional<ConnectionNews> take_news();

    /// Does what is due. Fails if only opening the adapter again can help.
    Result<> maintain(Instant now);
    /// An event about one of its queue pairs.
    void on_event(const ibv_async_event& event);
    /// Fails the pairs whose P_Key or GID entry has moved.
    void follow_port();

    /// Null unless it is open and usable.
    CmChannel* channel() const { return session_ != nullptr ? channel_.get() : nullptr; }
    const std::vector<std::unique_ptr<ReliableQueues>>& queues() const { return queues_; }

private:
    class Pair;
    enum class Stage : std::uint8_t { in_use, ended, halted, draining, destroyed, forgetting };
    struct Record {
        std::shared_ptr<PairState> state;
        Owned<ibv_qp> hardware;
        Pkey pkey;
        std::uint16_t pkey_index = 0;
        std::optional<KernelGid> own;  // once it is connected
        std::shared_ptr<PairState> followed;
        Stage stage = Stage::in_use;
        bool is_on_errand = false;
        bool has_given_back = false;  // what it had taken from the shared receive queue
        Instant halted;
        std::uint64_t sweeps = 0;
    };

    Result<> start(const Session& session);
    Record* record_of(const PairState& state);
    Result<> connect(PairState& state, const AddressVector& to, const rc::Parameters& parameters);
    void follow(PairState& state, const std::shared_ptr<PairState>& earlier);
    /// With a failure, its owner is told.
    void end(Record& record, std::optional<rc::Failure> failure);
    /// True once nothing is left of it.
    bool take_apart(Record& record, Instant now);

    Surroundings surroundings_;
    std::size_t most_pairs_;
    std::vector<std::unique_ptr<ReliableQueues>> queues_;
    const Session* session_ = nullptr;
    Result<> usable_ = fail("the port has not been started");
    bool has_been_usable_ = false;
    bool may_recover_ = false;
    std::unique_ptr<CmChannel> channel_;
    std::map<std::uint32_t, Record> records_;  // by QPN, until their queue pairs are destroyed
    std::vector<std::uint32_t> ending_;
    std::list<Record> remains_;  // until the worker has forgotten them
    std::deque<ConnectionNews> news_;
    std::uint64_t created_ = 0;
    Errands errands_;
};

}  // namespace isthmus::verbs
