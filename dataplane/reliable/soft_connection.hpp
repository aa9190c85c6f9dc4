// One reliable connection of a software port. The control thread makes it; from then on it is its worker's.
//
// Workers reach it through the service's table or a handle, and both are published by a release after the fixed part is
// set. It is freed after a grace period, which makes the owner's last `is_watched = true` visible, and once an acquire
// has found that flag released as false. The other flags and counts order nothing: the owner sees them a round later.
#pragma once

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/worker/counters.hpp"
#include "lib/ib/header_template.hpp"
#include "lib/rc/rate_control.hpp"
#include "lib/rc/requester.hpp"
#include "lib/rc/responder.hpp"

namespace isthmus {

/// A message on its way out, or a result on its way to the control thread.
struct Job : rc::Request {
    rte_mbuf* mbuf = nullptr;
    unsigned buffers = 0;  // that it is charged with
    Instant first_sent;
    std::optional<WorkResult> result;  // until it has been put into the mbuf
};

struct SoftConnection {
    // Fixed before any worker sees it.
    Qpn qpn;
    std::size_t owner = 0;
    std::uint32_t context = 0;
    Pkey pkey;
    GidIndex entry;
    Gid peer_gid;
    Lid peer_lid;
    Qpn peer_qpn;

    unsigned buffers_for_a_message = 0;  // the most that one takes while it arrives
    std::optional<HeaderTemplate> headers;

    // Written by the control thread.
    std::atomic<bool> is_closed{false};
    std::atomic<const SoftConnection*> predecessor{nullptr};
    std::atomic<std::uint64_t> receives_posted{0};

    // The owner's, on cache lines that other workers do not read.
    alignas(64) rc::Requester requester;
    rc::Responder responder;
    rc::RateControl rate;
    unsigned queued_buffers = 0;
    rte_mbuf* arriving = nullptr;
    rte_mbuf* arriving_tail = nullptr;
    Instant arriving_since;
    std::uint64_t receives_taken = 0;
    Instant last_notification;
    bool owes_notification = false;
    bool has_heard = false;
    bool owes_first_news = false;
    bool owes_last_news = false;
    std::optional<rc::Failure> failure;
    Job* results = nullptr;  // oldest first
    bool is_ready = false;
    SoftConnection* next_ready = nullptr;
    SoftConnection* next_watched = nullptr;

    // Written by the owner.
    std::atomic<bool> is_watched{false};  // it is on a list, and so may not be freed
    Traffic sent;
    Traffic received;
    Counter retransmissions;
    Counter notifications_sent;
    Counter notifications_received;
    std::atomic<std::uint64_t> rate_limit{0};

    bool is_for_control() const { return context == ReliablePair::for_control; }
    bool is_over() const { return failure || is_closed.load(std::memory_order_relaxed); }
};

struct ConnectionHandle final : AddressHandle {
    explicit ConnectionHandle(std::shared_ptr<SoftConnection> to) : AddressHandle(true), connection(std::move(to)) {}

    std::shared_ptr<SoftConnection> connection;
};

inline SoftConnection& connection_of(const SendRequest& request) {
    return *static_cast<const ConnectionHandle&>(*request.handle).connection;
}

}  // namespace isthmus
