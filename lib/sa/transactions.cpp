#include "lib/sa/transactions.hpp"

#include <algorithm>

#include "lib/base/back_off.hpp"

namespace isthmus::sa {
namespace {

using namespace std::chrono_literals;

constexpr BackOff patience{400ms, 1s};

Transactions::Ticket ticket_of(const Mad& mad) {
    return static_cast<Transactions::Ticket>(mad.transaction.value());
}

}  // namespace

std::optional<Transactions::Ticket> Transactions::submit(Mad request, Priority priority) {
    std::deque<Mad>& queue = queues_[static_cast<std::size_t>(priority)];
    if (queue.size() == most_queued) {
        return std::nullopt;
    }
    request.transaction = next_ticket_;
    queue.push_back(request);
    return next_ticket_++;
}

Transactions::Actions Transactions::advance(Instant now) {
    Actions actions;
    while (const auto ticket = timers_.take_due(now)) {
        Open& open = open_.at(*ticket);
        if (open.sent < attempts) {
            send(*ticket, open, now, actions);
            continue;
        }
        // Behind a silent administrator the queue would only grow, and each request would wait longer for its failure.
        if (open.answers_before == answers_) {
            silent_ = true;
            clear_queues(actions);
        }
        open_.erase(*ticket);
        actions.emplace_back(Done{*ticket, std::nullopt});
    }
    while (const auto priority = next_priority()) {
        std::deque<Mad>& queue = queues_[static_cast<std::size_t>(*priority)];
        const Ticket ticket = ticket_of(queue.front());
        send(ticket, open_[ticket] = {queue.front(), answers_, *priority}, now, actions);
        queue.pop_front();
    }
    return actions;
}

/// Of the request that may be sent now.
std::optional<Transactions::Priority> Transactions::next_priority() const {
    const auto& [urgent, bulk] = queues_;
    constexpr std::size_t most_of_each = most_in_flight - kept_for_each;
    const std::size_t open_bulk =
        std::ranges::count_if(open_, [](const auto& open) { return open.second.priority == Priority::bulk; });
    if (!urgent.empty() && open_.size() < most_in_flight && open_.size() - open_bulk < most_of_each) {
        return Priority::urgent;
    }
    if (!bulk.empty() && (open_bulk < kept_for_each || open_.size() < most_of_each)) {
        return Priority::bulk;
    }
    return std::nullopt;
}

tl::expected<Transactions::Actions, Drop> Transactions::receive(const Mad& mad) {
    const auto open = open_.find(ticket_of(mad));
    if (!is_answer(mad) || open == open_.end()) {
        return tl::unexpected(Drop::mad_unsolicited);
    }
    if (!answers(mad, open->second.request)) {
        return tl::unexpected(Drop::mad_malformed);
    }
    ++answers_;
    silent_ = false;
    if (status_of(mad) == Status::busy && open->second.sent < attempts) {
        return Actions{};
    }
    open_.erase(open);
    timers_.cancel(ticket_of(mad));
    return Actions{Done{ticket_of(mad), mad}};
}

Transactions::Actions Transactions::abort() {
    Actions actions;
    for (const auto& [ticket, open] : std::exchange(open_, {})) {
        actions.emplace_back(Done{ticket, std::nullopt});
    }
    timers_ = {};
    clear_queues(actions);
    return actions;
}

// Every attempt has the same ID, so a slow answer to the first is as good as any.
void Transactions::send(Ticket ticket, Open& open, Instant now, Actions& actions) {
    timers_.set(ticket, now + patience.after(open.sent++, seed_ + ticket));
    actions.emplace_back(Send{open.request});
}

void Transactions::clear_queues(Actions& actions) {
    for (std::deque<Mad>& queue : queues_) {
        for (const Mad& request : std::exchange(queue, {})) {
            actions.emplace_back(Done{ticket_of(request), std::nullopt});
        }
    }
}

}  // namespace isthmus::sa
