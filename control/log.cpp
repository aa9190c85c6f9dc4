#include "control/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "lib/base/text.hpp"

namespace isthmus::log {
namespace {

spdlog::logger& logger() {
    static spdlog::logger instance = [] {
        spdlog::logger made{"", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
        made.set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
        return made;
    }();
    return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
    constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
    return levels.at(static_cast<std::size_t>(level));
}

}  // namespace

void set_level(const std::string& name) {
    logger().set_level(spdlog::level::from_str(name));
}

bool is_enabled(Level level) {
    return logger().should_log(to_spdlog(level));
}

void write(Level level, std::string_view message) {
    logger().log(to_spdlog(level), spdlog::string_view_t{printable(message)});
}

}  // namespace isthmus::log
