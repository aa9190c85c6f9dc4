// Brings groups to one interface so that they can be forwarded. A fabric delivers only what is joined, and routers and
// snooping switches only what is reported.
#pragma once

#include "control/ip/interface.hpp"
#include "control/link/group_reporter.hpp"
#include "lib/multicast/interest.hpp"

namespace isthmus {

class Intake {
public:
    struct Need {
        bool is_joined = false;  // on a fabric. An Ethernet device takes every group
        Interest reported;

        bool operator==(const Need&) const = default;
    };

    /// It may outlive the interface's link, if nothing more is asked of it.
    Intake(EventLoop& loop, const Interface& interface);

    void set(const IpAddress& group, Need need);
    void on_query(Family family, const GroupQuery& query);
    void on_link_change();
    /// Gives everything up.
    void close();

    const std::map<IpAddress, Need>& needs() const { return needs_; }

private:
    bool may_join(const IpAddress& group);
    void report(const IpAddress& group, const Interest& before, const Interest& after);

    const Interface& interface_;
    bool keeps_joins_;
    bool was_up_;
    std::map<IpAddress, Need> needs_;
    std::set<IpAddress> joined_for_good_;
    GroupReporter reporter_;
};

}  // namespace isthmus
