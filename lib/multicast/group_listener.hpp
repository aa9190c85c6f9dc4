// Tells the switches and routers of one link which groups we listen to: IGMP and MLD as one state machine.
#pragma once

#include <random>

#include "lib/base/deadlines.hpp"
#include "lib/multicast/group_messages.hpp"

namespace isthmus {

class GroupListener {
public:
    explicit GroupListener(std::uint32_t seed) : random_(seed) {}

    /// Joins are counted: a group is left when each has had its leave.
    void join(const IpAddress& group, Instant now);
    void leave(const IpAddress& group, Instant now);
    /// The same for one source of a group.
    void join(const IpAddress& group, const IpAddress& source, Instant now);
    void leave(const IpAddress& group, const IpAddress& source, Instant now);
    void leave_all(Instant now);
    /// Reports every group afresh, as after the link was down.
    void rejoin(Instant now);
    void on_query(Family family, const GroupQuery& query, Instant now);

    /// The reports that are due.
    std::vector<GroupReport> expire(Instant now);
    std::optional<Instant> next_deadline() const { return timers_.earliest(); }

    std::vector<IpAddress> groups() const;

private:
    struct Group {
        unsigned users = 0;                     // of every source
        std::map<IpAddress, unsigned> sources;  // with their users
        unsigned changes_to_send = 0;
        std::map<IpAddress, unsigned> source_changes_to_send;
        bool is_asked = false;
        std::optional<Instant> due;
    };

    static void add_reports(const IpAddress& address, Group& group, bool legacy, std::vector<GroupReport>& reports);
    void announce_source(const IpAddress& address, const IpAddress& source, Instant now);
    void announce(const IpAddress& address, Group& group, Instant now);
    void report_by(const IpAddress& address, Group& group, Instant due);

    std::minstd_rand random_;
    std::map<IpAddress, Group> groups_;
    Deadlines<IpAddress> timers_;
    std::map<Family, Instant> legacy_until_;
    std::map<Family, Instant> next_general_query_;  // at the earliest
};

}  // namespace isthmus
