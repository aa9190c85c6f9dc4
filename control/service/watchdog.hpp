// Feeds the service manager's watchdog while every worker gets on, and names a worker that does not. It runs in the
// event loop, so a stuck control thread starves the watchdog too.
#pragma once

#include <vector>

#include "control/service/service_manager.hpp"

namespace isthmus {

class Dataplane;

class Watchdog {
public:
    /// `cpus` are the workers'.
    Watchdog(EventLoop& loop, ServiceManager& manager, const Dataplane& dataplane, const std::vector<unsigned>& cpus);

    /// Called after each check, with words such as "worker 1 is stuck", or with none.
    std::function<void(const std::string&)> on_verdict = [](const std::string& /*stuck*/) {};

private:
    struct Watched {
        unsigned cpu = 0;
        std::uint64_t progress = 0;
        unsigned missed_checks = 0;  // in a row
    };

    void check();
    void check_worker(std::size_t index);
    void show_stuck_workers();

    ServiceManager& manager_;
    const Dataplane& dataplane_;
    Duration interval_;
    std::vector<Watched> workers_;
    Trigger timer_;
};

}  // namespace isthmus
