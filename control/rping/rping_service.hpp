// A gateway's rping servers, and the runs of its client.
#pragma once

#include <map>

#include "control/rping/rping_run.hpp"
#include "control/rping/rping_server.hpp"

namespace isthmus {

class Gateway;

class RpingService {
public:
    struct Order {
        std::string port;
        std::string entry;       // empty: the one that reaches the destination best
        RpingRun::Settings run;  // but for the entry and the source
    };

    struct Job {
        Order order;  // complete
        std::unique_ptr<RpingRun> run;
        Instant expiry;
    };

    RpingService(EventLoop& loop, const Gateway& gateway);

    Result<> start_servers();
    /// Ends every connection, and takes no more.
    void close();

    /// Returns the job's number.
    Result<std::uint32_t> start(Order order);
    /// A job lasts only while it is asked for, so that one whose command has vanished does not run for ever.
    Result<Job*> renew(std::uint32_t number);
    void forget(std::uint32_t number) { jobs_.erase(number); }

private:
    void expire();

    EventLoop& loop_;
    const Gateway& gateway_;
    std::vector<std::unique_ptr<RpingServer>> servers_;
    std::map<std::uint32_t, Job> jobs_;
    std::uint32_t next_number_;
    Trigger expiry_timer_;
    bool is_closed_ = false;
};

}  // namespace isthmus
