// Tells the service manager, such as systemd, how the gateway is, by the protocol of sd_notify(3). libsystemd's own
// function would wait for a manager that is slow to read, and the control thread must not.
#pragma once

#include <string>
#include <string_view>

#include "control/event_loop.hpp"
#include "dataplane/descriptor.hpp"

namespace isthmus {

class ServiceManager {
public:
    /// The one that the environment names. Without one, every call does nothing.
    explicit ServiceManager(EventLoop& loop);

    /// After starting, and after each reload whatever its outcome.
    void ready();
    void reloading();
    void stopping();

    /// How long it waits for feed_watchdog() before it ends the process, if it does.
    std::optional<Duration> watchdog_time() const { return watchdog_time_; }
    void feed_watchdog();
    /// One line for `systemctl status`. An empty one clears it. Call it often: it is sent until it has gone once.
    void show_status(const std::string& line);

private:
    void announce(std::string state);
    void send_state();
    /// False if it did not go. That is logged once, until one goes again.
    bool send(std::string_view message);

    std::string address_;
    Descriptor socket_;
    std::optional<Duration> watchdog_time_;
    std::string state_;  // the last one, which may be waiting for the retry
    Trigger retry_;
    std::string shown_status_;
    bool is_failing_ = false;
};

}  // namespace isthmus
