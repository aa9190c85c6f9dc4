#include "cli/load_config.hpp"

#include <algorithm>
#include <iostream>
#include <tuple>

#include "control/config/load.hpp"

namespace isthmus::cli {

std::optional<config::Config> load_config(const std::string& file, const config::AdapterProbe& probe) {
    auto [loaded, diagnostics, warnings] = config::load_file(file, probe);
    for (const auto& [position, message] : warnings) {
        diagnostics.push_back({position, "warning: " + message});
    }
    std::ranges::stable_sort(diagnostics, {}, [](const config::Diagnostic& diagnostic) {
        return std::tie(diagnostic.position.line, diagnostic.position.column, diagnostic.message);
    });
    for (const config::Diagnostic& diagnostic : diagnostics) {
        std::cerr << config::describe(file, diagnostic) + "\n";
    }
    return std::move(loaded);
}

}  // namespace isthmus::cli
