#include "lib/ipoib/memberships.hpp"

#include <utility>

#include "lib/base/back_off.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

constexpr BackOff rejoining{250ms, 4s};

}  // namespace

Memberships::Actions Memberships::subscribe(const Gid& mgid, Instant now) {
    ++groups_[mgid].subscriptions;
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::unsubscribe(const Gid& mgid, Instant now) {
    const auto known = groups_.find(mgid);
    if (known == groups_.end() || known->second.subscriptions == 0) {
        return {};
    }
    Group& group = known->second;
    // Senders to a published group never miss, so only a look at its use can tell that there are none.
    if (--group.subscriptions == 0 && group.record && group.senders == Senders::none) {
        group.senders = Senders::unknown;
    }
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::send(const Gid& mgid, Instant now) {
    Group& group = groups_[mgid];
    if (group.phase == Phase::backing_off && !group.record) {
        return {Refuse{mgid}};
    }
    group.senders = Senders::some;
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::refresh(Instant now) {
    Actions actions;
    for (auto next = groups_.begin(); next != groups_.end();) {
        auto& [mgid, group] = *next++;
        group.doubted = group.doubted | std::exchange(group.held, JoinState::none);
        group.failures = 0;
        group.refusals = 0;
        if (group.phase == Phase::backing_off) {
            group.phase = Phase::settled;
        }
        actions = reconcile(mgid, now, std::move(actions));
    }
    return actions;
}

Memberships::Actions Memberships::joined(const Gid& mgid, const GroupRecord& record, Instant now) {
    Group* group = find_in(mgid, Phase::joining);
    if (group == nullptr) {
        return {};
    }
    group->phase = Phase::settled;
    group->failures = 0;
    group->refusals = 0;
    group->held = group->held | group->asked;
    Actions actions;
    if (group->record != record) {
        detach(*group, actions);
        group->record = record;
        actions.emplace_back(Publish{mgid, record});
        if (group->subscriptions == 0 && group->senders == Senders::none) {
            group->senders = Senders::unknown;  // a worker may hold packets whose miss is still on its way
        }
    }
    return reconcile(mgid, now, std::move(actions));
}

Memberships::Actions Memberships::refused(const Gid& mgid, Instant now) {
    Group* group = find_in(mgid, Phase::joining);
    if (group == nullptr) {
        return {};
    }
    if (group->record && group->held == JoinState::none && ++group->refusals >= refusals_until_withdrawn) {
        return withdraw(mgid, *group, {});
    }
    return back_off(mgid, *group, now);
}

Memberships::Actions Memberships::unanswered(const Gid& mgid, Instant now) {
    Group* const joining = find_in(mgid, Phase::joining);
    Group* const group = joining != nullptr ? joining : find_in(mgid, Phase::leaving);
    if (group == nullptr) {
        return {};
    }
    group->doubted = group->doubted | group->asked;
    return back_off(mgid, *group, now);
}

Memberships::Actions Memberships::drained(const Gid& mgid, Instant now) {
    Group* group = find_in(mgid, Phase::draining);
    if (group == nullptr) {
        return {};
    }
    group->phase = Phase::settled;
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::left(const Gid& mgid, Instant now) {
    Group* group = find_in(mgid, Phase::leaving);
    if (group == nullptr) {
        return {};
    }
    group->phase = Phase::settled;
    group->doubted = without(group->doubted, group->asked);
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::expire(Instant now, const UseProbe& was_used) {
    Actions actions;
    while (const auto mgid = timers_.take_due(now)) {
        Group& group = groups_.at(*mgid);
        if (std::exchange(group.phase, Phase::settled) == Phase::settled) {
            group.senders = was_used(*mgid) ? Senders::some : Senders::none;
            group.failures = 0;
        }
        actions = reconcile(*mgid, now, std::move(actions));
    }
    return actions;
}

Memberships::Group* Memberships::find_in(const Gid& mgid, Phase phase) {
    const auto known = groups_.find(mgid);
    return known != groups_.end() && known->second.phase == phase ? &known->second : nullptr;
}

Memberships::Actions Memberships::back_off(const Gid& mgid, Group& group, Instant now) {
    group.phase = Phase::backing_off;
    timers_.set(mgid, now + rejoining.after(group.failures++, mix(mgid.bytes, settings_.seed)));
    if (group.record) {
        return reconcile(mgid, now);
    }
    group.senders = Senders::none;
    return {Refuse{mgid}};
}

void Memberships::detach(Group& group, Actions& actions) {
    if (std::exchange(group.attached, false)) {
        actions.emplace_back(Detach{*group.record});
    }
}

Memberships::Actions Memberships::withdraw(const Gid& mgid, Group& group, Actions actions) {
    detach(group, actions);
    group.phase = Phase::draining;
    group.senders = Senders::none;
    group.doubted = group.doubted | std::exchange(group.held, JoinState::none);
    group.record.reset();
    actions.emplace_back(Withdraw{mgid});
    return actions;
}

// The MGID is copied, because callers pass the one that this erases.
Memberships::Actions Memberships::reconcile(Gid mgid, Instant now, Actions actions) {
    Group& group = groups_.at(mgid);
    const bool subscribed = group.subscriptions > 0;
    if (!subscribed || !group.record || !receives(group.held | group.doubted)) {
        detach(group, actions);
    } else if (!std::exchange(group.attached, true)) {
        actions.emplace_back(Attach{*group.record});
    }
    if (group.phase != Phase::settled) {
        return actions;
    }
    timers_.cancel(mgid);
    if (subscribed ? !receives(group.held) : group.senders == Senders::some && group.held == JoinState::none) {
        group.phase = Phase::joining;
        group.asked = subscribed ? JoinState::full_member : JoinState::send_only_full_member;
        actions.emplace_back(Join{mgid, group.asked});
    } else if (subscribed) {
        return actions;
    } else if (group.senders != Senders::none) {
        timers_.set(mgid, now + (group.senders == Senders::some ? settings_.idle_time : probation_time));
    } else if (group.record) {
        return withdraw(mgid, group, std::move(actions));
    } else if (group.doubted != JoinState::none) {
        // One bit at a time, as a leave that names one which is not held does nothing. Receiving goes last, because
        // OpenSM drops a lone member altogether when it gives that up.
        group.phase = Phase::leaving;
        group.asked = group.doubted == JoinState::full_member ? group.doubted : JoinState::send_only_full_member;
        actions.emplace_back(Leave{mgid, group.asked});
    } else if (group.failures != 0) {
        timers_.set(mgid, now + rejoining.longest);  // remembered, so that the next failure means a longer wait
    } else {
        groups_.erase(mgid);
    }
    return actions;
}

}  // namespace isthmus
