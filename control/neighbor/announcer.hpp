#pragma once

#include "control/ip/interface.hpp"
#include "lib/base/deadlines.hpp"

namespace isthmus {

/// Tells a link our addresses, unasked: neighbours may hold the link address that we had before a restart.
class Announcer {
public:
    Announcer(EventLoop& loop, const Interfaces& interfaces);

    void start(InterfaceId interface);

private:
    void on_timer();

    const Interfaces& interfaces_;
    std::map<InterfaceId, unsigned> rounds_left_;
    Deadlines<InterfaceId> deadlines_;
    Trigger timer_;
};

}  // namespace isthmus
