#include "control/log.hpp"

#include <spdlog/pattern_formatter.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "control/logging/outlet.hpp"
#include "control/logging/throttle.hpp"
#include "dataplane/clock.hpp"
#include "lib/base/text.hpp"

namespace isthmus::log {
namespace {

constexpr std::size_t most_waiting_bytes = 1 << 20;
constexpr Duration longest_flush = std::chrono::seconds{1};

spdlog::level::level_enum to_spdlog(Level level) {
    constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
    return levels.at(static_cast<std::size_t>(level));
}

int to_priority(Level level) {
    constexpr std::array priorities{LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR};
    return priorities.at(static_cast<std::size_t>(level));
}

struct Log {
    std::atomic<spdlog::level::level_enum> least = spdlog::level::info;
    std::mutex mutex;  // DPDK's threads log too
    Throttle throttle;
    spdlog::pattern_formatter formatter{"%Y-%m-%d %H:%M:%S.%e %l: %v"};
    bool has_journal = is_journal();
    Outlet outlet{STDERR_FILENO, most_waiting_bytes};

    void put(Level level, std::string_view message) {
        const std::string text = printable(message);
        if (has_journal) {
            outlet.write(fmt::format("<{}>{}\n", to_priority(level), text));
            return;
        }
        spdlog::memory_buf_t line;
        formatter.format({"", to_spdlog(level), text}, line);
        outlet.write(fmt::to_string(line));
    }

    void report_omissions(Instant now) {
        const std::scoped_lock lock{mutex};
        if (const std::size_t lost = outlet.take_lost(); lost != 0) {
            put(Level::warning, fmt::format("lost {} lines, because nothing read standard error", lost));
        }
        for (const Throttle::Summary& summary : throttle.take_summaries(now)) {
            put(summary.level, summary.text);
        }
    }
};

Log& the_log() {
    static Log instance;
    return instance;
}

}  // namespace

void set_level(const std::string& name) {
    the_log().least = spdlog::level::from_str(name);
}

bool is_enabled(Level level) {
    return to_spdlog(level) >= the_log().least;
}

void set_subjects(std::size_t count) {
    const std::scoped_lock lock{the_log().mutex};
    the_log().throttle.set_subjects(count);
}

void write(Level level, std::string_view site, std::string_view message) {
    const std::scoped_lock lock{the_log().mutex};
    if (the_log().throttle.admit(level, site, message, clock_now())) {
        the_log().put(level, message);
    }
}

void report_omissions() {
    the_log().report_omissions(clock_now());
}

void flush() {
    the_log().report_omissions(Instant::max());
    the_log().outlet.flush(longest_flush);
}

// The variable is inherited by processes whose standard error leads elsewhere, so it names the stream.
bool is_journal() {
    const char* const stream = std::getenv("JOURNAL_STREAM");
    struct stat status{};
    return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
           fmt::format("{}:{}", status.st_dev, status.st_ino) == stream;
}

}  // namespace isthmus::log
