// What the hosts of one link listen to, as a router sees it: lightweight IGMPv3 and MLDv2 (RFC 5790 section 5). A host
// that excludes some sources gets them all, and filters for itself.
#pragma once

#include "lib/base/deadlines.hpp"
#include "lib/multicast/group_messages.hpp"
#include "lib/multicast/interest.hpp"
#include "lib/multicast/query_timing.hpp"

namespace isthmus {

class Listeners {
public:
    /// Of one group. One query can name them all.
    static constexpr std::size_t most_sources = most_sources_sent;

    struct Group {
        std::optional<Instant> all_until;      // while a host takes every source
        std::map<IpAddress, Instant> sources;  // until when each is wanted
        IpAddress reporter;                    // the last host that asked for it
        unsigned queries_to_send = 0;
        Instant next_query;  // at the earliest

        Interest interest() const;
        Instant last_expiry() const;
    };

    /// How a report was heard.
    struct Hearing {
        IpAddress reporter;
        Instant now;
        Duration membership_time{};
        bool is_querier = false;  // only that one follows up a leave
    };

    /// Groups beyond a lowered limit stay as long as they are wanted.
    void configure(const QueryTiming& timing, std::size_t most_groups);

    /// False if some of what it asks for is beyond the limits.
    bool on_report(const GroupReport& report, const Hearing& hearing);
    /// Of the querier, when that is another router.
    void on_query(const GroupQuery& query, Instant now);

    /// The queries about single groups that are due.
    std::vector<GroupQuery> expire(Instant now);
    std::optional<Instant> next_deadline() const { return timers_.earliest(); }
    /// The groups whose interest may have changed since this was last asked.
    std::set<IpAddress> take_changed();

    Interest interest_in(const IpAddress& group) const;
    const std::map<IpAddress, Group>& groups() const { return groups_; }

private:
    bool add(const GroupReport& report, const Hearing& hearing);
    void doubt(const GroupReport& report, Group& group, Instant now) const;
    void ask(const IpAddress& address, Group& group, Instant now, std::vector<GroupQuery>& queries) const;
    void set_timer(const IpAddress& address, const Group& group);

    QueryTiming timing_;
    std::size_t most_groups_ = 0;
    std::map<IpAddress, Group> groups_;
    Deadlines<IpAddress> timers_;
    std::set<IpAddress> changed_;
};

}  // namespace isthmus
