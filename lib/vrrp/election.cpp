#include "lib/vrrp/election.hpp"

#include <algorithm>
#include <utility>

namespace isthmus::vrrp {
namespace {

// A backup waits for three, and for a skew of less than one.
constexpr int missed_intervals = 3;
// So that a flood of advertisements does not cause one of ours.
constexpr Duration between_defences = interval_unit;
constexpr Duration between_announcements = std::chrono::seconds{1};

Duration silence_after(Duration interval) {
    return (missed_intervals + 1) * interval;
}

}  // namespace

// Backups must hear of a longer interval before it passes.
Election::Actions Election::configure(const Settings& settings, Instant now) {
    return std::exchange(settings_, settings) != settings && state_ == State::master ? lead(now) : Actions{};
}

Election::Actions Election::set_stance(Stance stance, Instant now) {
    if (stance != Stance::candidate) {
        const bool was_master = state_ == State::master;
        state_ = stance == Stance::unwilling && holds_addresses() ? State::resigning : State::absent;
        return was_master ? Actions{resignation} : Actions{};
    }
    if (state_ == State::resigning) {
        return lead(now);
    }
    if (state_ == State::absent) {
        candidate_since_ = now;
        const auto known = other_master(now);
        follow(known ? known->interval : settings_.interval, now);
    }
    return {};
}

Election::Actions Election::hear(const Advertisement& heard, const IpAddress& own, Instant now) {
    // Two routers' addresses may compare one way in IPv4 and the other way in IPv6, and then both would yield.
    if (heard.source.is_ipv4()) {
        ipv4_decides_until_ = now + silence_after(heard.interval);
    }
    const bool decides = heard.source.is_ipv4() || now >= ipv4_decides_until_;

    if (heard.priority == resignation) {
        other_master_.reset();
        if (state_ == State::backup) {
            deadline_ = std::min(deadline_, now + skew());
        }
        return state_ == State::master ? defend(false, now) : Actions{};
    }
    if (decides) {
        other_master_ = {heard.source, heard.priority, heard.interval, now};
    }
    const bool is_tie = heard.priority == settings_.priority;
    switch (state_) {
    case State::absent:
        break;
    case State::backup:
        if (heard.priority >= settings_.priority || !settings_.preempts ||
            now < candidate_since_ + settings_.preempt_delay) {
            follow(heard.interval, now);
        }
        break;
    case State::master:
        if (heard.priority > settings_.priority || (is_tie && decides && heard.source > own)) {
            follow(heard.interval, now);
        } else if (!is_tie || decides) {
            other_master_.reset();
            return defend(true, now);
        }
        break;
    case State::resigning:
        state_ = State::absent;
        break;
    }
    return {};
}

Election::Actions Election::expire(Instant now) {
    if (!next_deadline() || now < deadline_) {
        return {};
    }
    // A backup that was itself held up may have the master's advertisements still in its queue.
    if (state_ == State::backup && now - deadline_ > master_interval_ && !std::exchange(has_waited_again_, true)) {
        deadline_ = now + master_interval_;
        return {};
    }
    return lead(now);
}

std::optional<Instant> Election::next_deadline() const {
    return state_ == State::backup || state_ == State::master ? std::optional{deadline_} : std::nullopt;
}

std::optional<Election::Master> Election::other_master(Instant now) const {
    const bool is_alive = other_master_ && now < other_master_->heard + silence_after(other_master_->interval);
    return is_alive && !holds_addresses() ? other_master_ : std::nullopt;
}

Duration Election::longest_silence() const {
    return silence_after(std::max(settings_.interval, other_master_ ? other_master_->interval : Duration{}));
}

Election::Actions Election::lead(Instant now) {
    state_ = State::master;
    other_master_.reset();
    deadline_ = now + settings_.interval;
    return {settings_.priority};
}

Election::Actions Election::defend(bool announce, Instant now) {
    Actions actions;
    if (now >= next_defence_) {
        next_defence_ = now + between_defences;
        actions = lead(now);
    }
    if (announce && now >= next_announcement_) {
        next_announcement_ = now + between_announcements;
        actions.announce_again = true;
    }
    return actions;
}

void Election::follow(Duration interval, Instant now) {
    state_ = State::backup;
    master_interval_ = interval;
    has_waited_again_ = false;
    deadline_ = now + missed_intervals * interval + skew();
}

Duration Election::skew() const {
    return master_interval_ * (256 - settings_.priority) / 256;
}

}  // namespace isthmus::vrrp
