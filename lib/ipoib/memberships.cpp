#include "lib/ipoib/memberships.hpp"

#include <algorithm>

namespace isthmus {
namespace {

Duration back_off(unsigned failures) {
    return std::chrono::milliseconds{125} * (1U << std::min(failures, 7U));
}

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
    // Senders to a published group never miss, so only the idle timer can tell that there are none.
    if (--group.subscriptions == 0 && group.record) {
        group.sending = true;
    }
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::send(const Gid& mgid, Instant now) {
    Group& group = groups_[mgid];
    if (group.phase == Phase::backing_off && !group.record) {
        return {Refuse{mgid}};
    }
    group.sending = true;
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::joined(const Gid& mgid, const std::optional<GroupRecord>& record, Instant now) {
    Group* group = find_in(mgid, Phase::joining);
    if (group == nullptr) {
        return {};
    }
    Actions actions;
    if (!record) {
        group->phase = Phase::backing_off;
        timers_.set(mgid, now + back_off(++group->failures));
        if (!group->record) {
            group->sending = false;
            actions.emplace_back(Refuse{mgid});
        }
        return actions;
    }
    group->phase = Phase::settled;
    group->failures = 0;
    group->held = group->held | group->asked;
    if (group->record != record) {
        if (std::exchange(group->attached, false)) {
            actions.emplace_back(Detach{*group->record});
        }
        group->record = record;
        actions.emplace_back(Publish{mgid, *record});
    }
    return reconcile(mgid, now, std::move(actions));
}

Memberships::Actions Memberships::drained(const Gid& mgid, Instant /*now*/) {
    Group* group = find_in(mgid, Phase::draining);
    if (group == nullptr) {
        return {};
    }
    group->phase = Phase::leaving;
    return {Leave{mgid, std::exchange(group->held, JoinState::none)}};
}

Memberships::Actions Memberships::left(const Gid& mgid, Instant now) {
    Group* group = find_in(mgid, Phase::leaving);
    if (group == nullptr) {
        return {};
    }
    group->phase = Phase::settled;
    return reconcile(mgid, now);
}

Memberships::Actions Memberships::expire(Instant now, const UseProbe& was_used) {
    Actions actions;
    while (const auto mgid = timers_.take_due(now)) {
        Group& group = groups_.at(*mgid);
        if (group.phase == Phase::backing_off) {
            group.phase = Phase::settled;
        } else if (group.phase == Phase::settled) {
            group.sending = was_used(*mgid);
        }
        actions = reconcile(*mgid, now, std::move(actions));
    }
    return actions;
}

Memberships::Group* Memberships::find_in(const Gid& mgid, Phase phase) {
    const auto known = groups_.find(mgid);
    return known != groups_.end() && known->second.phase == phase ? &known->second : nullptr;
}

Memberships::Actions Memberships::reconcile(const Gid& mgid, Instant now, Actions actions) {
    Group& group = groups_.at(mgid);
    const bool subscribed = group.subscriptions > 0;
    const bool attach = subscribed && group.record && receives(group.held);
    if (attach != std::exchange(group.attached, attach)) {
        actions.push_back(attach ? Action{Attach{*group.record}} : Action{Detach{*group.record}});
    }
    if (group.phase != Phase::settled) {
        return actions;
    }
    timers_.cancel(mgid);
    if (subscribed ? !receives(group.held) : group.sending && !group.record) {
        group.phase = Phase::joining;
        group.asked = subscribed ? JoinState::full_member : JoinState::send_only_full_member;
        actions.emplace_back(Join{mgid, group.asked});
    } else if (subscribed) {
        return actions;
    } else if (group.sending) {
        timers_.set(mgid, now + idle_time);
    } else if (group.record) {
        group.phase = Phase::draining;
        group.record.reset();
        actions.emplace_back(Withdraw{mgid});
    } else {
        groups_.erase(mgid);
    }
    return actions;
}

}  // namespace isthmus
