#pragma once

#include <deque>

#include "dataplane/port.hpp"
#include "lib/ib/port_info.hpp"

namespace isthmus {

/// Follows a fabric port's state, and turns each difference into the events that its users wait for.
class PortEvents {
public:
    /// `must_register` means that the manager may have forgotten the port, though nothing shows it. The first call
    /// always gives `active` or `down`.
    void update(const PortInfo& now, bool must_register);
    /// For a port that cannot be asked any more.
    void take_down();
    /// For a change of address that PortInfo does not show.
    void note_address_change();
    std::optional<PortEvent> take();

    const PortInfo& port() const { return port_; }
    bool is_active() const { return port_.state == PortState::active; }

private:
    PortInfo port_{.gid = {{0xfe, 0x80}}};
    bool has_reported_ = false;
    std::deque<PortEvent> events_;
};

}  // namespace isthmus
