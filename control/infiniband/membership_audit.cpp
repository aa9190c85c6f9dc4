#include "control/infiniband/membership_audit.hpp"

#include <algorithm>

#include "lib/base/back_off.hpp"
#include "lib/ipoib/mgid.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// It grows only against an administrator that denies a membership as soon as it has granted it.
constexpr BackOff interval{600ms, 2min};

bool includes(JoinState states, JoinState state) {
    return without(states, state) != states;
}

}  // namespace

MembershipAudit::MembershipAudit(EventLoop& loop, SaSession& session, std::function<void()> on_loss)
    : session_(session), on_loss_(std::move(on_loss)), timer_(loop, [this] { check_next(); }) {
    timer_.fire_in(interval.first);
}

void MembershipAudit::joining(const Gid& mgid, JoinState state, bool is_substitute) {
    Entry& entry = entries_[mgid];
    entry.states = entry.states | state;
    entry.has_substitute = entry.has_substitute || is_substitute;
    entry.orphaned = without(entry.orphaned, state);
    entry.confirmed.reset();
}

void MembershipAudit::joined(const Gid& mgid, Lid mlid) {
    entries_[mgid].confirmed = mlid;
}

// A subscription's refusal says nothing of a substitute that was granted before it.
void MembershipAudit::refused(const Gid& mgid, JoinState state, bool is_substitute) {
    if (is_substitute || state != JoinState::full_member || !has_substitute(mgid)) {
        not_held(mgid, state);
    }
}

void MembershipAudit::leaving(const Gid& mgid) {
    entries_[mgid].confirmed.reset();
}

void MembershipAudit::not_held(const Gid& mgid, JoinState state) {
    Entry& entry = entries_[mgid];
    entry.states = without(entry.states, state);
    entry.orphaned = without(entry.orphaned, state);
    entry.has_substitute = entry.has_substitute && state != JoinState::full_member;
    if (entry.states == JoinState::none) {
        entries_.erase(mgid);
    }
}

bool MembershipAudit::may_hold(const Gid& mgid, JoinState state) const {
    const auto entry = entries_.find(mgid);
    return entry != entries_.end() && includes(entry->second.states, state);
}

bool MembershipAudit::has_substitute(const Gid& mgid) const {
    const auto entry = entries_.find(mgid);
    return entry != entries_.end() && entry->second.has_substitute;
}

void MembershipAudit::orphan(Pkey pkey) {
    for (auto& [mgid, entry] : entries_) {
        if (pkey_in(mgid).partition() == pkey.partition()) {
            entry.orphaned = entry.states;
        }
    }
}

void MembershipAudit::list_states(const Gid& mgid, const Entry& entry, std::vector<MemberRequest>& list) {
    for (const JoinState state : {JoinState::send_only_full_member, JoinState::full_member}) {
        if (includes(entry.states, state)) {
            list.push_back({.mgid = mgid, .state = state});
        }
    }
}

std::vector<MemberRequest> MembershipAudit::memberships() const {
    std::vector<MemberRequest> result;
    for (const auto& [mgid, entry] : entries_) {
        list_states(mgid, entry, result);
    }
    return result;
}

std::vector<MemberRequest> MembershipAudit::orphans(Pkey pkey) const {
    std::vector<MemberRequest> result;
    for (const auto& [mgid, entry] : entries_) {
        if (entry.orphaned == entry.states && pkey_in(mgid).partition() == pkey.partition()) {
            list_states(mgid, entry, result);
        }
    }
    return result;
}

bool MembershipAudit::has_orphans() const {
    return std::ranges::any_of(entries_, [](const auto& entry) { return entry.second.orphaned != JoinState::none; });
}

// With nothing to check it still asks something, to notice when a silent administrator is back.
void MembershipAudit::check_next() {
    // Every other turn is a broadcast group's: the link depends on it, and the kernel's interface leaves it first.
    broadcast_is_next_ = !broadcast_is_next_;
    Gid& last_checked = broadcast_is_next_ ? last_broadcast_ : last_checked_;
    // A partition that we have been taken out of is hidden from us.
    const auto is_confirmed = [&](const auto& entry) {
        const Pkey pkey = pkey_in(entry.first);
        return entry.second.confirmed && session_.port().find_pkey(pkey) &&
               (!broadcast_is_next_ || entry.first == broadcast_mgid(pkey));
    };
    auto next = std::find_if(entries_.upper_bound(last_checked), entries_.end(), is_confirmed);
    if (next == entries_.end()) {
        next = std::ranges::find_if(entries_, is_confirmed);
    }
    last_checked = next == entries_.end() ? Gid{} : next->first;
    session_.ask(
        next == entries_.end() ? sa::ask_capabilities() : sa::ask_membership(session_.port().gid, last_checked),
        SaSession::Priority::urgent,
        [this, mgid = last_checked](const Result<Mad>& answer) { on_answer(mgid, answer); });
}

void MembershipAudit::on_answer(const Gid& mgid, const Result<Mad>& answer) {
    unsigned denials = 0;
    const auto entry = entries_.find(mgid);
    if (answer && entry != entries_.end() && entry->second.confirmed) {
        const sa::Status status = sa::status_of(*answer);
        const bool lost =
            status == sa::Status::no_records ||
            (status == sa::Status::good && sa::group_in(*answer, {}).destination.lid != entry->second.confirmed);
        entry->second.denials = lost ? entry->second.denials + 1 : 0;
        if (lost) {
            for (auto& [other, doubted] : entries_) {
                doubted.confirmed.reset();
                denials += doubted.denials;
            }
            on_loss_();
        }
    }
    timer_.fire_in(interval.after(denials, random_seed()));
}

}  // namespace isthmus
