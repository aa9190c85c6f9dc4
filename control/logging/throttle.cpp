#include "control/logging/throttle.hpp"

#include <utility>

namespace isthmus::log {

bool Throttle::admit(Level level, std::string_view site, std::string_view message, Instant now) {
    Site& state = sites_[{level, site}];
    state.paid_off = std::max(state.paid_off, now);
    const Duration cost = level == Level::debug ? line_interval / debug_factor : line_interval;
    // Nothing overtakes a summary, whose message would then seem the newer.
    if (state.suppressed == 0 && state.paid_off + cost <= now + static_cast<Duration::rep>(burst_) * line_interval) {
        state.paid_off += cost;
        return true;
    }
    if (state.suppressed++ == 0) {
        state.summary_due = now + summary_delay;
    }
    state.last = message;
    return false;
}

std::vector<Throttle::Summary> Throttle::take_summaries(Instant now) {
    std::vector<Summary> summaries;
    for (auto& [site, state] : sites_) {
        if (state.suppressed != 0 && now >= state.summary_due) {
            const std::size_t count = std::exchange(state.suppressed, 0);
            summaries.push_back({site.first, fmt::format("suppressed {} {}, ending with: {}", count,
                                                         count == 1 ? "line" : "similar lines", state.last)});
        }
    }
    return summaries;
}

}  // namespace isthmus::log
