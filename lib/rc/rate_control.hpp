// A sender's reaction to congestion notifications, after DCQCN. Software has no line rate to start from, so there is
// no limit until the first notification, and none again once the limit is well above the rate measured then.
#pragma once

#include <cstddef>

#include "lib/base/time.hpp"

namespace isthmus::rc {

class RateControl {
public:
    /// The least time between two notifications for one connection, and between two cuts.
    static constexpr Duration notification_interval = std::chrono::microseconds{50};

    bool may_send(Instant now) const { return now >= next_send_; }
    void note_sent(std::size_t bytes, Instant now);
    void on_notification(Instant now);
    /// Raises the limit for the time that has passed.
    void on_time(Instant now);

    bool is_limited() const { return rate_ != 0; }
    /// In bits a second.
    double limit() const { return rate_; }

private:
    double measured_rate(Instant now) const;

    double rate_ = 0;
    double target_ = 0;
    double ceiling_ = 0;
    double alpha_ = 1;        // how congested the path has been lately
    unsigned increases_ = 0;  // since the last cut
    Instant last_cut_;
    Instant next_send_;

    Instant period_start_;
    double period_bits_ = 0;
    double last_period_rate_ = 0;
};

}  // namespace isthmus::rc
