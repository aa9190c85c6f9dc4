// The control thread's end of the rings. It never sends on a port itself: its packets go through the first worker,
// and so keep their order.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "dataplane/dpdk/pool.hpp"
#include "dataplane/tables/reclaimer.hpp"
#include "dataplane/worker/counters.hpp"
#include "dataplane/worker/doorbell.hpp"
#include "dataplane/worker/messages.hpp"

namespace isthmus {

struct Mailbox;

class Channel {
public:
    static Pool::Shape pool_shape(unsigned in_send_queues) { return {4095 + in_send_queues, 2048}; }

    Channel(std::size_t workers, unsigned in_send_queues, Reclaimer& reclaimer);
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    ~Channel();

    /// By the routes of the interface's VRF.
    void route(InterfaceId interface, EtherType type, Bytes packet);
    void deliver(const Destination& destination, EtherType type, Bytes packet);
    /// The endpoint is used this once.
    void transmit(std::unique_ptr<Endpoint> endpoint, EtherType type, Bytes packet);
    void post_send(FabricPort& port, std::unique_ptr<AddressHandle> handle, Bytes payload);

    /// Tells the workers that missed this destination to look again, and to give up if it is still not there.
    void settle(const Destination& destination);
    /// Whether a worker holds packets for it, and has had no answer.
    bool is_awaited(const Destination& destination) const { return waiting_.contains(destination); }

    /// Passes on a bounded number of events, and says how many. Each miss must be answered by settle().
    std::size_t receive(const std::function<void(const Event&)>& handle);

    /// Rung by a worker that has gone quiet with events unread. A busy one makes no system call: poll for those.
    const Doorbell& bell() const { return bell_; }
    Mailbox& mailbox(std::size_t worker) { return *mailboxes_.at(worker); }

    /// What the control thread has dropped.
    DropCounters& drops() { return drops_; }
    const DropCounters& drops() const { return drops_; }
    const Pool& pool() const { return pool_; }

private:
    void send(Bytes bytes, const std::function<Command(rte_mbuf*)>& make_command);
    bool post(std::size_t worker, const Command& command);

    Reclaimer& reclaimer_;
    Pool pool_;
    Doorbell bell_;
    std::vector<std::unique_ptr<Mailbox>> mailboxes_;
    std::map<Destination, std::uint64_t> waiting_;  // a bit for each worker
    DropCounters drops_;
};

}  // namespace isthmus
