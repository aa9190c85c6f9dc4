// Collects what is wrong with a file, so that one pass tells the operator all of it.
#pragma once

#include <fmt/format.h>

#include "control/config/load.hpp"

namespace isthmus::config {

class Report {
public:
    /// Of each kind. Keeps memory bounded when a generated file is wrong on every line.
    static constexpr std::size_t max_diagnostics = 100'000;

    template <class... Args>
    void error(Position position, fmt::format_string<Args...> format, Args&&... args) {
        if (++error_count_ <= max_diagnostics) {
            errors_.push_back({position, fmt::format(format, std::forward<Args>(args)...)});
        }
    }

    template <class... Args>
    void warning(Position position, fmt::format_string<Args...> format, Args&&... args) {
        if (warnings_.size() < max_diagnostics) {
            warnings_.push_back({position, fmt::format(format, std::forward<Args>(args)...)});
        }
    }

    std::size_t error_count() const { return error_count_; }

    /// Withholds `config` if there was an error.
    Loaded conclude(Config config) &&;

private:
    std::vector<Diagnostic> errors_;
    std::vector<Diagnostic> warnings_;
    std::size_t error_count_ = 0;
};

}  // namespace isthmus::config
