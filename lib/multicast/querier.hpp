// Asks one link who listens, in one IP version, unless a router with a lower address does (RFC 3376 section 6.6.2,
// RFC 3810 section 7.6.2).
#pragma once

#include "lib/multicast/group_messages.hpp"
#include "lib/multicast/query_timing.hpp"

namespace isthmus {

class Querier {
public:
    enum class State : std::uint8_t { stopped, querier, non_querier };

    void configure(const QueryTiming& timing, Instant now);
    /// It takes itself for the querier until it hears a better one. Nothing happens if it has been started.
    void start(Instant now);
    /// If it was the querier, returns a last query that makes the next one take over.
    std::optional<GroupQuery> stop();
    void on_query(const IpAddress& own, const IpAddress& source, const GroupQuery& query, Instant now);

    /// The general query that is due.
    std::optional<GroupQuery> expire(Instant now);
    std::optional<Instant> next_deadline() const;

    State state() const { return state_; }
    /// The querier, while that is another router.
    const IpAddress& other() const { return other_; }
    /// How long a report holds.
    Duration membership_time() const;

private:
    void take_over(Instant now);

    QueryTiming timing_;
    State state_ = State::stopped;
    IpAddress other_;
    Duration others_patience_{};  // what a report's life is by the last querier that was heard
    Instant due_;                 // of our next query, or the time to give up on the other querier
    Instant quiet_until_;         // no query is brought forward to before this
    unsigned startup_queries_ = 0;
};

}  // namespace isthmus
