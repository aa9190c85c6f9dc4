// The log, on standard error. Not for workers.
#pragma once

#include "lib/base/format.hpp"

namespace isthmus::log {

enum class Level : std::uint8_t { debug, info, warning, error };

/// One of the names of Level.
void set_level(const std::string& name);
bool is_enabled(Level level);
void write(Level level, std::string_view message);

template <Level level>
struct Writer {
    template <class... Args>
    void operator()(fmt::format_string<Args...> format, Args&&... args) const {
        if (is_enabled(level)) {
            write(level, fmt::format(format, std::forward<Args>(args)...));
        }
    }
};

inline constexpr Writer<Level::debug> debug;
inline constexpr Writer<Level::info> info;
inline constexpr Writer<Level::warning> warning;
inline constexpr Writer<Level::error> error;

}  // namespace isthmus::log
