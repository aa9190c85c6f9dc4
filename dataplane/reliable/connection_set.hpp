// The reliable connections that one worker owns on one port. It looks only at those that have something to do or to
// wait for, so an idle one costs it nothing, and each call does a bounded amount of work.
#pragma once

#include "dataplane/fabric/reliable_settings.hpp"
#include "dataplane/reliable/soft_connection.hpp"

struct rte_mempool;

namespace isthmus {

class alignas(64) ConnectionSet {
public:
    /// A packet from the right peer. Its mbuf runs from the BTH through the pad.
    struct Packet {
        rte_mbuf* mbuf = nullptr;
        SoftConnection* connection = nullptr;
        bool is_marked = false;  // as having met congestion
    };

    /// Over all the connections that it has had.
    struct Totals {
        Counter retransmissions;
        Counter notifications_sent;
        Counter notifications_received;
    };

    /// `pool` has buffers for a whole packet.
    ConnectionSet(const FabricPort& port, const ReliableSettings& settings, rte_mempool* pool);

    const Totals& totals() const { return totals_; }
    bool is_idle() const { return watched_ == nullptr; }
    /// Takes the time of the worker's round. It comes before receive() and send().
    void begin(const Worker& worker);
    /// `completions` has room for one.
    void receive(Worker& worker, const Packet& packet, Burst<Completion>& completions);
    void post(Worker& worker, const SendRequest& request);
    /// Runs the timers, and makes as many packets as `frames` takes.
    void send(Worker& worker, Burst<rte_mbuf*>& frames);

private:
    // connection_set.cpp
    void wake(SoftConnection& connection);
    void watch_over(Worker& worker);
    void fail(Worker& worker, SoftConnection& connection, rc::Failure failure);
    void discard(Worker& worker, SoftConnection& connection);
    Job* take_job();
    void give_back(Job& job);
    static void add_result(SoftConnection& connection, Job& job, const WorkResult& result);
    /// False if something is left to tell.
    bool report(Worker& worker, SoftConnection& connection);
    bool happens(double share) { return share > 0 && draw() < share; }
    double draw();
    bool is_lost(const rc::Header& header);

    // receiving.cpp
    std::optional<Drop> on_request(Worker& worker, SoftConnection& connection, const rc::Header& header,
                                   rte_mbuf*& mbuf, Burst<Completion>& completions);
    std::optional<Drop> on_response(Worker& worker, SoftConnection& connection, const rc::Header& header,
                                    rte_mbuf*& mbuf);
    bool has_receive(const SoftConnection& connection, const rc::Header& header) const;
    void assemble(SoftConnection& connection, const rc::Header& header, rte_mbuf*& mbuf);
    void complete_requests(SoftConnection& connection);

    // sending.cpp
    /// False if it has more to send.
    bool serve(Worker& worker, SoftConnection& connection, Burst<rte_mbuf*>& frames);
    bool send_requests(Worker& worker, SoftConnection& connection, Burst<rte_mbuf*>& frames);
    /// The payload is `bytes`, or else part of `message`. False if there is no room or no buffer for it now.
    bool emit(Worker& worker, const SoftConnection& connection, const rc::Header& header, Bytes bytes,
              rte_mbuf* message, std::uint32_t offset, Burst<rte_mbuf*>& frames, bool is_duplicate = false);

    const FabricPort& port_;
    rte_mempool* pool_;
    rc::Faults faults_;
    std::uint64_t seed_;
    std::uint64_t draws_ = 0;

    std::uint64_t cycles_ = 0;
    Instant now_;
    Instant next_look_;
    SoftConnection* watched_ = nullptr;
    SoftConnection* first_ready_ = nullptr;
    SoftConnection* last_ready_ = nullptr;

    std::vector<Job> jobs_;
    Job* free_jobs_ = nullptr;
    unsigned queued_buffers_ = 0;
    unsigned arriving_buffers_ = 0;
    Totals totals_;
};

}  // namespace isthmus
