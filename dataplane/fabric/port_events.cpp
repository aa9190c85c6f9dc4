#include "dataplane/fabric/port_events.hpp"

#include <utility>

namespace isthmus {

void PortEvents::update(const PortInfo& now, bool must_register) {
    const PortInfo was = std::exchange(port_, now);
    if (!std::exchange(has_reported_, true) || now.state != was.state) {
        events_.push_back(is_active() ? PortEvent::active : PortEvent::down);
        return;
    }
    if (!is_active()) {
        return;
    }
    if (now.gid != was.gid || now.lid != was.lid) {
        events_.push_back(PortEvent::address_change);
    } else if (now.manager != was.manager || must_register) {
        events_.push_back(PortEvent::manager_change);
    }
    if (now.pkeys != was.pkeys) {
        events_.push_back(PortEvent::pkey_change);
    }
}

void PortEvents::take_down() {
    PortInfo down = port_;
    down.state = PortState::down;
    update(down, false);
}

void PortEvents::note_address_change() {
    if (is_active() && (events_.empty() || events_.back() != PortEvent::active)) {
        events_.push_back(PortEvent::address_change);
    }
}

std::optional<PortEvent> PortEvents::take() {
    if (events_.empty()) {
        return std::nullopt;
    }
    const PortEvent event = events_.front();
    events_.pop_front();
    return event;
}

}  // namespace isthmus
