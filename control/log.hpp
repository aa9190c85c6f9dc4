// The log, on standard error. It is rate-limited, and never waits for its reader. Not for workers.
#pragma once

#include "lib/base/format.hpp"

namespace isthmus::log {

enum class Level : std::uint8_t { debug, info, warning, error };

/// One of the names of Level.
void set_level(const std::string& name);
bool is_enabled(Level level);
/// Lets each kind of line come once for each of so many ports and interfaces, on top of its usual burst.
void set_subjects(std::size_t count);
/// `site` is a literal that tells this kind of line from the others.
void write(Level level, std::string_view site, std::string_view message);
/// Says how many lines were suppressed or lost, when that is due. To be called a few times a second.
void report_omissions();
/// Before the process ends: gives the reader a moment to take what is left.
void flush();
/// Whether standard error leads to journald.
bool is_journal();

template <Level level>
struct Writer {
    template <class... Args>
    void operator()(fmt::format_string<Args...> format, Args&&... args) const {
        if (is_enabled(level)) {
            const fmt::string_view site = format;
            write(level, {site.data(), site.size()}, fmt::format(format, std::forward<Args>(args)...));
        }
    }
};

inline constexpr Writer<Level::debug> debug;
inline constexpr Writer<Level::info> info;
inline constexpr Writer<Level::warning> warning;
inline constexpr Writer<Level::error> error;

}  // namespace isthmus::log
