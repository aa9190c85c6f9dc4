#include "lib/ping/sweep.hpp"

#include <algorithm>
#include <numeric>

namespace isthmus::ping {

std::optional<std::uint16_t> Sweep::next() const {
    if (lost_controls_ == most_lost_controls || limit()) {
        return std::nullopt;
    }
    if (is_control_due_) {
        return passed_;
    }
    if (failures_.empty()) {
        return largest_;
    }
    const auto& [failed, failure] = *failures_.begin();
    const bool names_mtu = failure.mtu >= passed_ && failure.mtu < failed;
    return std::max<std::uint16_t>(names_mtu ? failure.mtu : std::midpoint(passed_, failed), passed_ + 1);
}

void Sweep::record(Outcome outcome, std::uint16_t mtu) {
    const std::uint16_t size = next().value();
    if (outcome == Outcome::passed) {
        passed_ = size;
        failures_.erase(size);
        is_control_due_ = false;
    } else if (is_control_due_) {
        ++lost_controls_;
        if (!failures_.empty()) {
            failures_.begin()->second.count = 0;  // those losses may have had nothing to do with the size
        }
    } else {
        Failure& failure = failures_[size];
        failure = {outcome, mtu, failure.count + 1};
        is_control_due_ = !failure.is_refusal() && failure.count % 2 == 0;
    }
}

std::optional<Sweep::Limit> Sweep::limit() const {
    if (is_control_due_) {
        return std::nullopt;
    }
    if (passed_ == largest_) {
        return Limit{passed_, Outcome::passed};
    }
    const auto beyond = failures_.find(passed_ + 1);
    if (beyond == failures_.end() || (!beyond->second.is_refusal() && beyond->second.count < losses_at_limit)) {
        return std::nullopt;
    }
    return Limit{passed_, beyond->second.outcome};
}

}  // namespace isthmus::ping
