#include "lib/multicast/listeners.hpp"

#include <utility>

namespace isthmus {
namespace {

using Kind = GroupReport::Kind;

bool takes_all(const GroupReport& report) {
    return report.kind == Kind::current || report.kind == Kind::join;
}

/// True if it was later.
bool lower(Instant& expiry, Instant limit) {
    return std::exchange(expiry, std::min(expiry, limit)) > limit;
}

}  // namespace

Interest Listeners::Group::interest() const {
    Interest interest{.takes_all = all_until.has_value()};
    if (!interest.takes_all) {
        for (const auto& [source, until] : sources) {
            interest.sources.push_back(source);
        }
    }
    return interest;
}

Instant Listeners::Group::last_expiry() const {
    Instant last = all_until.value_or(Instant::min());
    for (const auto& [source, until] : sources) {
        last = std::max(last, until);
    }
    return last;
}

void Listeners::configure(const QueryTiming& timing, std::size_t most_groups) {
    timing_ = timing;
    most_groups_ = most_groups;
}

bool Listeners::on_report(const GroupReport& report, const Hearing& hearing) {
    // RFC 4604 section 3
    if (!is_routable_group(report.group) ||
        (is_source_specific(report.group) && (takes_all(report) || report.legacy))) {
        return true;
    }
    const bool asks = takes_all(report) || (report.kind != Kind::block && !report.sources.empty());
    const bool fits = !asks || add(report, hearing);
    if (const auto known = groups_.find(report.group); known != groups_.end()) {
        if (hearing.is_querier && (report.kind == Kind::leave || report.kind == Kind::block)) {
            doubt(report, known->second, hearing.now);
        }
        set_timer(report.group, known->second);
    }
    return fits;
}

bool Listeners::add(const GroupReport& report, const Hearing& hearing) {
    if (!groups_.contains(report.group) && groups_.size() >= most_groups_) {
        return false;
    }
    Group& group = groups_[report.group];
    group.reporter = hearing.reporter;
    const Instant until = hearing.now + hearing.membership_time;
    if (takes_all(report)) {
        if (!std::exchange(group.all_until, until)) {
            changed_.insert(report.group);
        }
        return true;
    }
    bool fits = true;
    for (const IpAddress& source : report.sources) {
        if (!group.sources.contains(source) && group.sources.size() == most_sources) {
            fits = false;
        } else if (group.sources.insert_or_assign(source, until).second) {
            changed_.insert(report.group);
        }
    }
    return fits;
}

// What one host gives up, another may still want. However many leave, a group is asked about once in an interval.
void Listeners::doubt(const GroupReport& report, Group& group, Instant now) const {
    const Instant first_query = std::max(now, group.next_query);
    const Instant limit = first_query + QueryTiming::robustness * timing_.last_member_interval;
    const bool is_leave = report.kind == Kind::leave;
    bool is_lowered = is_leave && group.all_until && lower(*group.all_until, limit);
    for (auto& [source, until] : group.sources) {
        // A leave lists the sources that stay, and a block those that go.
        if ((std::ranges::find(report.sources, source) != report.sources.end()) != is_leave) {
            is_lowered |= lower(until, limit);
        }
    }
    if (is_lowered) {
        group.queries_to_send = QueryTiming::robustness;
        group.next_query = first_query;
    }
}

void Listeners::on_query(const GroupQuery& query, Instant now) {
    const auto known = query.group && !query.spares_timers ? groups_.find(*query.group) : groups_.end();
    if (known == groups_.end()) {
        return;
    }
    Group& group = known->second;
    const Instant limit = now + QueryTiming::robustness * std::max(query.longest_delay, timing_.last_member_interval);
    if (query.sources.empty() && group.all_until) {
        lower(*group.all_until, limit);
    }
    for (const IpAddress& source : query.sources) {
        if (const auto wanted = group.sources.find(source); wanted != group.sources.end()) {
            lower(wanted->second, limit);
        }
    }
    set_timer(known->first, group);
}

std::vector<GroupQuery> Listeners::expire(Instant now) {
    std::vector<GroupQuery> queries;
    while (const auto address = timers_.take_due(now)) {
        Group& group = groups_.at(*address);
        if (std::erase_if(group.sources, [&](const auto& source) { return source.second <= now; }) != 0) {
            changed_.insert(*address);
        }
        if (group.all_until && *group.all_until <= now) {
            group.all_until.reset();
            changed_.insert(*address);
        }
        if (!group.all_until && group.sources.empty()) {
            groups_.erase(*address);
            continue;
        }
        if (group.queries_to_send != 0 && group.next_query <= now) {
            ask(*address, group, now, queries);
        }
        set_timer(*address, group);
    }
    return queries;
}

// About what is still in doubt.
void Listeners::ask(const IpAddress& address, Group& group, Instant now, std::vector<GroupQuery>& queries) const {
    const std::size_t earlier = queries.size();
    const Instant limit = now + QueryTiming::robustness * timing_.last_member_interval;
    GroupQuery query{.group = address,
                     .longest_delay = timing_.last_member_interval,
                     .robustness = QueryTiming::robustness,
                     .interval = timing_.interval};
    if (group.all_until && *group.all_until <= limit) {
        queries.push_back(query);
    }
    for (const auto& [source, until] : group.sources) {
        if (until <= limit) {
            query.sources.push_back(source);
        }
    }
    if (!query.sources.empty()) {
        queries.push_back(std::move(query));
    }
    if (queries.size() == earlier) {
        group.queries_to_send = 0;
    } else {
        --group.queries_to_send;
        group.next_query = now + timing_.last_member_interval;
    }
}

std::set<IpAddress> Listeners::take_changed() {
    return std::exchange(changed_, {});
}

Interest Listeners::interest_in(const IpAddress& group) const {
    const auto known = groups_.find(group);
    return known != groups_.end() ? known->second.interest() : Interest{};
}

void Listeners::set_timer(const IpAddress& address, const Group& group) {
    Instant due = group.queries_to_send != 0 ? group.next_query : Instant::max();
    due = std::min(due, group.all_until.value_or(due));
    for (const auto& [source, until] : group.sources) {
        due = std::min(due, until);
    }
    timers_.set(address, due);
}

}  // namespace isthmus
