#include "lib/multicast/group_listener.hpp"

#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// The defaults of RFC 3376 section 8.
constexpr unsigned robustness = 2;
constexpr Duration unsolicited_interval = 1s;
constexpr Duration legacy_querier_timeout = 260s;

// Every node is in these, and none reports them.
bool is_implicit(const IpAddress& group) {
    return group == all_nodes || group == IpAddress::from_ipv4(0xe0000001);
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

void GroupListener::leave_all(Instant now) {
    for (auto& [address, group] : groups_) {
        group.users = 0;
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
    std::uniform_int_distribution<Duration::rep> delay{0, query.longest_delay.count()};
    for (auto& [address, group] : groups_) {
        if (address.family() == family && query.group.value_or(address) == address) {
            report_by(address, group, now + Duration{delay(random_)});
        }
    }
}

std::vector<GroupReport> GroupListener::expire(Instant now) {
    std::vector<GroupReport> reports;
    while (const auto address = timers_.take_due(now)) {
        Group& group = groups_.at(*address);
        group.due.reset();
        GroupReport report{.group = *address, .legacy = now < legacy_until_[address->family()]};
        if (group.changes_to_send > 0) {
            report.kind = group.users > 0 ? GroupReport::Kind::join : GroupReport::Kind::leave;
            --group.changes_to_send;
        }
        reports.push_back(report);
        if (group.changes_to_send > 0) {
            report_by(*address, group, now + unsolicited_interval);
        } else if (group.users == 0) {
            groups_.erase(*address);
        }
    }
    return reports;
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

void GroupListener::report_by(const IpAddress& address, Group& group, Instant due) {
    if (!group.due || due < *group.due) {
        group.due = due;
        timers_.set(address, due);
    }
}

}  // namespace isthmus
