#include "lib/rc/rate_control.hpp"

#include <algorithm>
#include <cmath>

namespace isthmus::rc {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

// The steps and their period are ConnectX's defaults; the gain and the recovery are those of the DCQCN paper.
constexpr double least_rate = 1e6;
constexpr double additive_step = 5e6;
constexpr double hyper_step = 50e6;
constexpr Duration increase_period = 300us;
constexpr unsigned steps_in_a_stage = 5;
constexpr double gain = 1.0 / 256;
constexpr Duration alpha_period = 55us;

constexpr Duration measuring_period = 1ms;
// How far a sender that was not polled in time may catch up.
constexpr Duration longest_burst = 250us;

}  // namespace

void RateControl::note_sent(std::size_t bytes, Instant now) {
    const double bits = 8.0 * static_cast<double>(bytes);
    if (is_limited()) {
        next_send_ =
            std::max(next_send_, now - longest_burst) + std::chrono::duration_cast<Duration>(Seconds{bits / rate_});
    }
    if (now - period_start_ >= measuring_period) {
        last_period_rate_ = period_bits_ / Seconds{now - period_start_}.count();
        period_start_ = now;
        period_bits_ = 0;
    }
    period_bits_ += bits;
}

double RateControl::measured_rate(Instant now) const {
    return std::max(last_period_rate_, period_bits_ / Seconds{std::max(now - period_start_, longest_burst)}.count());
}

void RateControl::on_notification(Instant now) {
    on_time(now);
    if (!is_limited()) {
        target_ = rate_ = std::max(measured_rate(now), 2 * least_rate);
        ceiling_ = 2 * rate_;
        alpha_ = 1;
    } else if (now - last_cut_ < notification_interval) {
        return;
    } else {
        // Cuts that follow each other answer one event, and leave the target where it was before them.
        target_ = increases_ != 0 ? rate_ : target_;
        alpha_ = alpha_ * std::pow(1 - gain, std::max(Seconds{now - last_cut_} / alpha_period, 1.0)) + gain;
    }
    rate_ = std::max(rate_ * (1 - alpha_ / 2), least_rate);
    increases_ = 0;
    last_cut_ = now;
}

void RateControl::on_time(Instant now) {
    while (is_limited() && now - last_cut_ >= (increases_ + 1) * increase_period) {
        const unsigned stage = increases_++ / steps_in_a_stage;
        target_ += stage == 0 ? 0 : stage == 1 ? additive_step : hyper_step;
        rate_ = (rate_ + target_) / 2;
        // Not before the last stage, or a slow sender would forget each cut before its next packet.
        if (rate_ >= ceiling_ && stage > 1) {
            rate_ = 0;
            next_send_ = {};
        }
    }
}

}  // namespace isthmus::rc
