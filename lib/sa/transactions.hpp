// One port's requests to its subnet administrator: a few in flight, the rest queued, each repeated until it is
// answered.
#pragma once

#include <deque>
#include <variant>
#include <vector>

#include "lib/base/deadlines.hpp"
#include "lib/base/drop.hpp"
#include "lib/sa/messages.hpp"

namespace isthmus::sa {

class Transactions {
public:
    /// The low half of the transaction ID. Linux's MAD layer takes the high half for itself.
    using Ticket = std::uint32_t;

    /// Thousands of path queries must not hold up a join.
    enum class Priority : std::uint8_t { urgent, bulk };

    struct Send {
        Mad mad;
    };
    /// Comes exactly once for each ticket.
    struct Done {
        Ticket ticket;
        std::optional<Mad> answer;
    };
    using Action = std::variant<Send, Done>;
    using Actions = std::vector<Action>;

    static constexpr std::size_t most_in_flight = 32;
    /// Of those places, for each priority: hosts can cause joins as well as path queries.
    static constexpr std::size_t kept_for_each = 4;
    static constexpr std::size_t most_queued = 65536;  // of each priority
    static constexpr unsigned attempts = 5;

    explicit Transactions(std::uint64_t seed) : seed_(seed), next_ticket_(seed) {}

    /// Only queues it: advance() sends. Nothing if the queue is full.
    std::optional<Ticket> submit(Mad request, Priority priority);
    /// Sends what there is room for, repeats what is due, and gives up on what has had its attempts.
    Actions advance(Instant now);
    /// The answer's place in flight is filled by the next advance().
    tl::expected<Actions, Drop> receive(const Mad& mad);
    /// Ends every request unanswered.
    Actions abort();

    std::optional<Instant> next_deadline() const { return timers_.earliest(); }
    /// Whether a request has had all its attempts, and nothing has been heard since it was first sent.
    bool is_silent() const { return silent_; }
    std::size_t in_flight() const { return open_.size(); }
    std::size_t queued() const { return queues_[0].size() + queues_[1].size(); }

private:
    struct Open {
        Mad request;
        std::uint64_t answers_before = 0;
        Priority priority{};
        unsigned sent = 0;
    };

    std::optional<Priority> next_priority() const;
    void send(Ticket ticket, Open& open, Instant now, Actions& actions);
    void clear_queues(Actions& actions);

    std::uint64_t seed_;
    Ticket next_ticket_;
    std::array<std::deque<Mad>, 2> queues_;  // by priority
    std::map<Ticket, Open> open_;
    Deadlines<Ticket> timers_;
    std::uint64_t answers_ = 0;
    bool silent_ = false;
};

}  // namespace isthmus::sa
