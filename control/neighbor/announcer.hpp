#pragma once

#include "control/ip/interface.hpp"
#include "lib/base/deadlines.hpp"

namespace isthmus {

/// Tells a link our addresses, unasked: neighbours may hold the link address that we had before a restart, or
/// that of the gateway which had a virtual address before us.
class Announcer {
public:
    enum class Subject : std::uint8_t { own_addresses, virtual_addresses };

    Announcer(EventLoop& loop, const Interfaces& interfaces);

    void start(InterfaceId interface, Subject subject = Subject::own_addresses);
    /// Another station has claimed a virtual address there, and hosts may have followed it.
    void answer_rival(InterfaceId interface);

private:
    using Key = std::pair<InterfaceId, Subject>;

    void on_timer();
    void on_rival_timer();

    const Interfaces& interfaces_;
    std::map<Key, std::size_t> rounds_done_;
    Deadlines<Key> deadlines_;
    std::set<InterfaceId> contested_;
    Trigger timer_;
    Trigger rival_timer_;
};

}  // namespace isthmus
