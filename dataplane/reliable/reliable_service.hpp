// InfiniBand's reliable connection service in software, for any framing. A connection belongs to one worker, and the
// others hand it their packets and their messages for it.
#pragma once

#include "dataplane/reliable/connection_set.hpp"
#include "dataplane/worker/handover.hpp"

namespace isthmus {

class Channel;
class SoftTransport;
struct Arrival;

class ReliableService {
public:
    struct Surroundings {
        SoftTransport& port;
        Reclaimer& reclaimer;
        Channel& channel;
        rte_mempool* pool;
        std::vector<std::size_t> workers;  // of the port
        std::size_t worker_count;          // of the gateway
    };

    ReliableService(const Surroundings& surroundings, const ReliableSettings& settings);

    /// Worker: takes a packet that has matched `entry` and whose ICRC is right, or says why it goes nowhere.
    std::optional<Drop> receive(Worker& worker, const Arrival& arrival, GidIndex entry, Burst<Completion>& completions);
    /// Worker.
    void post(Worker& worker, std::span<SendRequest> requests);
    /// Worker: takes at most a burst of what the others have handed over.
    void collect(Worker& worker, Burst<Completion>& completions);
    /// Worker: sends what is due.
    void send(Worker& worker);
    /// Until then the workers need not call the last two.
    bool is_in_use() const { return is_in_use_.load(std::memory_order_relaxed); }

    Result<std::unique_ptr<ReliablePair>> create_pair(const ReliablePair::Settings& settings);
    /// Frees the connections that have ended, and that no worker or handle refers to any more.
    void sweep();
    /// With those that wait to be freed.
    std::size_t pair_count() const { return pair_count_ + ended_.size(); }
    /// Over all workers.
    std::uint64_t total(Counter ConnectionSet::Totals::* counter) const;

private:
    class Pair;

    std::atomic<SoftConnection*>& slot_of(Qpn qpn) { return table_[qpn.value & (table_.size() - 1)]; }
    /// Any connection's, to be held until the workers cannot have it in hand any more.
    void retire(std::shared_ptr<SoftConnection> connection) const;

    Surroundings surroundings_;
    std::vector<std::size_t> owners_;
    std::vector<std::unique_ptr<ConnectionSet>> sets_;  // by worker; null for those that own none
    std::vector<std::atomic<SoftConnection*>> table_;   // by the low bits of the QPN
    Handover<ConnectionSet::Packet> packets_;
    Handover<SendRequest> messages_;
    std::atomic<bool> is_in_use_{false};

    std::size_t most_pairs_;
    std::size_t pair_count_ = 0;
    std::vector<bool> is_taken_;  // beside the table
    std::uint32_t next_qpn_;
    std::vector<std::shared_ptr<SoftConnection>> ended_;
};

}  // namespace isthmus
