#pragma once

#include "control/config/config.hpp"
#include "lib/base/format.hpp"

namespace isthmus {

/// An error about something in the configuration, with its place.
inline Error error_at(const config::Config& config, const config::Position& position, std::string_view subject,
                      const Error& cause) {
    return {fmt::format("{}:{}:{}: {}: {}", config.file, position.line, position.column, subject, cause.message)};
}

}  // namespace isthmus
