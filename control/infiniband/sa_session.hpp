// Carries one InfiniBand port's requests to the subnet administrator, and brings the answers back.
#pragma once

#include <prometheus/histogram.h>

#include "control/services.hpp"
#include "dataplane/fabric/fabric_port.hpp"
#include "lib/sa/transactions.hpp"

namespace isthmus {

class SaSession {
public:
    using Priority = sa::Transactions::Priority;
    /// A refusal is an answer too. Called once, from the event loop.
    using Answer = std::function<void(const Result<Mad>&)>;

    struct Counters {
        std::uint64_t requests = 0;
        std::uint64_t sent = 0;  // with the repetitions
        std::uint64_t unanswered = 0;
        std::uint64_t refused = 0;
        std::uint64_t unsent = 0;  // the port was down or the queue full; not among the requests
    };

    /// `on_return` is called when the administrator answers again after a silence.
    SaSession(EventLoop& loop, std::string port_name, FabricPort& port, GidIndex entry,
              std::function<void()> on_return);

    void ask(const Mad& request, Priority priority, Answer answer);
    /// Returns why the MAD was of no use.
    std::optional<Drop> on_mad(Lid source, const Mad& mad);
    /// Reads the port anew.
    void update_port() { port_info_ = port_.query_port().value_or(PortInfo{}); }
    /// Ends every request unanswered, before it returns.
    void abort();

    const PortInfo& port() const { return port_info_; }
    const sa::Transactions& transactions() const { return transactions_; }
    const Counters& counters() const { return counters_; }
    /// Of the requests that were answered, in seconds.
    const prometheus::Histogram& latency() const { return latency_; }

private:
    struct Waiter {
        Answer answer;
        Instant asked;
    };

    void finish(const sa::Transactions::Done& done);
    void advance();
    void apply(const sa::Transactions::Actions& actions);
    void send(const Mad& mad);

    EventLoop& loop_;
    std::string port_name_;
    FabricPort& port_;
    GidIndex entry_;
    std::function<void()> on_return_;
    PortInfo port_info_;
    sa::Transactions transactions_;
    std::map<sa::Transactions::Ticket, Waiter> waiters_;
    Counters counters_;
    prometheus::Histogram latency_;
    Trigger timer_;
};

}  // namespace isthmus
