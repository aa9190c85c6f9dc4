#include "control/config/report.hpp"

#include <algorithm>
#include <tuple>

namespace isthmus::config {
namespace {

/// Also drops repeats, which come from a faulty node that is read again through an alias.
void put_in_file_order(std::vector<Diagnostic>& diagnostics) {
    const auto fields = [](const Diagnostic& d) { return std::tie(d.position.line, d.position.column, d.message); };
    std::ranges::sort(diagnostics, {}, fields);
    diagnostics.erase(std::ranges::unique(diagnostics, {}, fields).begin(), diagnostics.end());
}

}  // namespace

Loaded Report::conclude(Config config) && {
    put_in_file_order(errors_);
    put_in_file_order(warnings_);
    if (error_count_ > max_diagnostics) {
        errors_.push_back(
            {errors_.back().position, fmt::format("{} more errors are not shown", error_count_ - max_diagnostics)});
    }
    return {.config = errors_.empty() ? std::optional{std::move(config)} : std::nullopt,
            .errors = std::move(errors_),
            .warnings = std::move(warnings_)};
}

}  // namespace isthmus::config
