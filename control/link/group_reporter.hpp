// The host's side of IGMP and MLD on one link: sends what the state machine decides.
#pragma once

#include "control/link/link.hpp"
#include "lib/multicast/group_listener.hpp"

namespace isthmus {

class GroupReporter {
public:
    /// The source of the reports about a group.
    using SourceFor = std::function<IpAddress(const IpAddress& group)>;

    GroupReporter(EventLoop& loop, Link& link, SourceFor source_for);

    /// Gives `event` the state machine and the time.
    template <class Event>
    void tell(Event event) {
        event(listener_, EventLoop::now());
        timer_.fire_at(listener_.next_deadline());
    }
    /// Leaves every group at once.
    void close();

    std::vector<IpAddress> groups() const { return listener_.groups(); }

private:
    void send_reports();

    Link& link_;
    SourceFor source_for_;
    GroupListener listener_;
    Trigger timer_;
};

}  // namespace isthmus
