// Limits the rate of each kind of log line by itself, so that a flood of one hides no other.
#pragma once

#include <map>
#include <vector>

#include "control/log.hpp"
#include "lib/base/time.hpp"

namespace isthmus::log {

class Throttle {
public:
    static constexpr std::size_t least_burst = 20;
    static constexpr Duration line_interval = std::chrono::seconds{1};
    static constexpr int debug_factor = 100;  // on the burst and the rate
    static constexpr Duration summary_delay = std::chrono::seconds{2};

    struct Summary {
        Level level{};
        std::string text;
    };

    void set_subjects(std::size_t count) { burst_ = least_burst + count; }
    /// Whether to write the message. `site` outlives this.
    bool admit(Level level, std::string_view site, std::string_view message, Instant now);
    /// Those that are due. Each has the last message that was suppressed, as that tells how things stand.
    std::vector<Summary> take_summaries(Instant now);

private:
    struct Site {
        Instant paid_off;  // when it has its whole burst again
        std::size_t suppressed = 0;
        std::string last;
        Instant summary_due;
    };

    std::size_t burst_ = least_burst;
    std::map<std::pair<Level, std::string_view>, Site> sites_;
};

}  // namespace isthmus::log
