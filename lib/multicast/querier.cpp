#include "lib/multicast/querier.hpp"

#include <utility>

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// Of the first query: until it is answered, a router that has just taken over may know no listener.
constexpr Duration prompt_response = 1s;
constexpr Duration least_spacing = 1s;

// The protocols have no message for resigning. Any router times a querier out by the interval in its last query, so
// the shortest one comes close. The S flag means nothing in a general query, and lets us tell a farewell for sure.
constexpr Duration farewell_interval = 1s;

bool is_farewell(const GroupQuery& query) {
    return !query.group && query.spares_timers && query.interval == farewell_interval;
}

}  // namespace

void Querier::configure(const QueryTiming& timing, Instant now) {
    if (std::exchange(timing_, timing) != timing && state_ == State::querier) {
        take_over(now);
    }
}

void Querier::start(Instant now) {
    if (state_ == State::stopped) {
        take_over(now);
    }
}

std::optional<GroupQuery> Querier::stop() {
    if (std::exchange(state_, State::stopped) != State::querier) {
        return std::nullopt;
    }
    return GroupQuery{.longest_delay = prompt_response,
                      .spares_timers = true,
                      .robustness = QueryTiming::robustness,
                      .interval = farewell_interval};
}

void Querier::on_query(const IpAddress& own, const IpAddress& source, const GroupQuery& query, Instant now) {
    if (is_farewell(query)) {
        if (state_ == State::non_querier && source == other_) {
            take_over(now);
        }
        return;
    }
    if (source == own) {
        return;
    }
    if (state_ == State::querier && own < source) {
        // It has not heard us yet, and would forward beside us until our next query.
        due_ = std::min(due_, std::max(now, quiet_until_));
        return;
    }
    if (state_ == State::non_querier && other_ < source) {
        return;
    }
    others_patience_ = (query.robustness != 0 ? query.robustness : QueryTiming::robustness) *
                       (query.interval != 0s ? query.interval : timing_.interval);
    if (state_ != State::stopped) {
        state_ = State::non_querier;
        other_ = source;
        due_ = now + others_patience_ + timing_.response_time / 2;
    }
}

std::optional<GroupQuery> Querier::expire(Instant now) {
    if (state_ == State::non_querier && due_ <= now) {
        take_over(now);
    }
    if (state_ != State::querier || now < due_) {
        return std::nullopt;
    }
    const bool is_first = startup_queries_ == QueryTiming::robustness;
    startup_queries_ -= startup_queries_ != 0 ? 1 : 0;
    due_ = now + (startup_queries_ != 0 ? timing_.interval / 4 : timing_.interval);
    quiet_until_ = now + least_spacing;
    return GroupQuery{
        .longest_delay = is_first ? std::min(prompt_response, timing_.response_time) : timing_.response_time,
        .robustness = QueryTiming::robustness,
        .interval = timing_.interval};
}

std::optional<Instant> Querier::next_deadline() const {
    return state_ != State::stopped ? std::optional{due_} : std::nullopt;
}

// Never less than our own, as we may be the one to ask next.
Duration Querier::membership_time() const {
    return std::max(others_patience_, QueryTiming::robustness * timing_.interval) + timing_.response_time;
}

void Querier::take_over(Instant now) {
    state_ = State::querier;
    others_patience_ = {};
    startup_queries_ = QueryTiming::robustness;
    due_ = now;
}

}  // namespace isthmus
