#include "lib/multicast/group_listener.hpp"

#include <utility>

#include "lib/multicast/query_timing.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// The defaults of RFC 3376 section 8.
constexpr unsigned robustness = QueryTiming::robustness;
constexpr Duration unsolicited_interval = 1s;
constexpr Duration legacy_querier_timeout = 260s;

// For each group but the first, whatever a query allows, so that a flood of queries is not multiplied by the groups.
constexpr Duration least_delay = 1ms;
// Likewise: a general query that follows another so closely shares its answers.
constexpr Duration least_query_spacing = 10us;

// Every node is in these, and none reports them.
bool is_implicit(const IpAddress& group) {
    return group == all_nodes || group == IpAddress::from_ipv4(0xe0000001);
}

/// In as many records as the sources need.
void add_records(const IpAddress& group, GroupReport::Kind kind, std::span<const IpAddress> sources,
                 std::vector<GroupReport>& reports) {
    while (!sources.empty()) {
        const auto some = sources.first(std::min(sources.size(), most_sources_sent));
        reports.push_back({.group = group, .kind = kind, .sources = {some.begin(), some.end()}});
        sources = sources.subspan(some.size());
    }
}

}  // namespace

void GroupListener::join(const IpAddress& group, Instant now) {
    if (!is_implicit(group) && groups_[group].users++ == 0) {
        announce(group, groups_[group], now);
    }
}

void GroupListener::leave(const IpAddress& group, Instant now) {
    const auto known = groups_.find(group);
    if (known == groups_.end() || known->second.users == 0) {
        return;
    }
    if (--known->second.users == 0) {
        announce(group, known->second, now);
    }
}

void GroupListener::join(const IpAddress& group, const IpAddress& source, Instant now) {
    if (groups_[group].sources[source]++ == 0) {
        announce_source(group, source, now);
    }
}

void GroupListener::leave(const IpAddress& group, const IpAddress& source, Instant now) {
    const auto known = groups_.find(group);
    if (known == groups_.end() || !known->second.sources.contains(source)) {
        return;
    }
    if (--known->second.sources.at(source) == 0) {
        known->second.sources.erase(source);
        announce_source(group, source, now);
    }
}

void GroupListener::leave_all(Instant now) {
    for (auto& [address, group] : groups_) {
        group.users = 0;
        group.sources.clear();
        announce(address, group, now);
    }
}

void GroupListener::rejoin(Instant now) {
    for (auto& [address, group] : groups_) {
        announce(address, group, now);
    }
}

void GroupListener::on_query(Family family, const GroupQuery& query, Instant now) {
    if (query.legacy) {
        legacy_until_[family] = now + legacy_querier_timeout;
    }
    const auto answer = [&](const IpAddress& address, Group& group, Duration longest_delay) {
        if (address.family() == family) {
            group.is_asked = true;
            std::uniform_int_distribution<Duration::rep> delay{0, longest_delay.count()};
            report_by(address, group, now + Duration{delay(random_)});
        }
    };
    if (query.group) {
        if (const auto asked = groups_.find(*query.group); asked != groups_.end()) {
            answer(asked->first, asked->second, query.longest_delay);
        }
    } else if (now >= next_general_query_[family]) {
        const auto others = std::ssize(groups_) - 1;
        next_general_query_[family] = now + least_query_spacing * others;
        for (auto& [address, group] : groups_) {
            answer(address, group, std::max(query.longest_delay, least_delay * others));
        }
    }
}

std::vector<GroupReport> GroupListener::expire(Instant now) {
    std::vector<GroupReport> reports;
    while (const auto address = timers_.take_due(now)) {
        Group& group = groups_.at(*address);
        group.due.reset();
        add_reports(*address, group, now < legacy_until_[address->family()], reports);
        if (group.changes_to_send > 0 || !group.source_changes_to_send.empty()) {
            report_by(*address, group, now + unsolicited_interval);
        } else if (group.users == 0 && group.sources.empty()) {
            groups_.erase(*address);
        }
    }
    return reports;
}

// As RFC 5790 section 4.2. A question about some sources is answered for all.
void GroupListener::add_reports(const IpAddress& address, Group& group, bool legacy,
                                std::vector<GroupReport>& reports) {
    using Kind = GroupReport::Kind;
    const bool is_asked = std::exchange(group.is_asked, false);
    const bool has_changed = group.changes_to_send > 0;
    group.changes_to_send -= has_changed ? 1 : 0;
    std::vector<IpAddress> allowed;
    std::vector<IpAddress> blocked;
    for (auto& [source, left] : group.source_changes_to_send) {
        (group.sources.contains(source) ? allowed : blocked).push_back(source);
        --left;
    }
    std::erase_if(group.source_changes_to_send, [](const auto& change) { return change.second == 0; });

    if (group.users > 0 || (legacy && !group.sources.empty())) {
        reports.push_back({.group = address, .kind = has_changed ? Kind::join : Kind::current, .legacy = legacy});
    } else if (legacy || (has_changed && group.sources.empty())) {
        reports.push_back({.group = address, .kind = Kind::leave, .legacy = legacy});
    } else {
        add_records(address, Kind::allow, allowed, reports);
        add_records(address, Kind::block, blocked, reports);
        if (has_changed || is_asked) {
            std::vector<IpAddress> sources;
            for (const auto& [source, users] : group.sources) {
                sources.push_back(source);
            }
            add_records(address, has_changed ? Kind::leave : Kind::current_sources, sources, reports);
        }
    }
}

std::vector<IpAddress> GroupListener::groups() const {
    std::vector<IpAddress> joined;
    for (const auto& [address, group] : groups_) {
        if (group.users > 0) {
            joined.push_back(address);
        }
    }
    return joined;
}

void GroupListener::announce(const IpAddress& address, Group& group, Instant now) {
    group.changes_to_send = robustness;
    report_by(address, group, now);
}

void GroupListener::announce_source(const IpAddress& address, const IpAddress& source, Instant now) {
    Group& group = groups_.at(address);
    group.source_changes_to_send[source] = robustness;
    report_by(address, group, now);
}

void GroupListener::report_by(const IpAddress& address, Group& group, Instant due) {
    if (!group.due || due < *group.due) {
        group.due = due;
        timers_.set(address, due);
    }
}

}  // namespace isthmus
