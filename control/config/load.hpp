// From a file to the effective configuration and back. Needs no privilege, and by itself touches no device.
#pragma once

#include <iosfwd>
#include <string_view>

#include "control/config/adapter_probe.hpp"
#include "control/config/config.hpp"

namespace isthmus::config {

struct Diagnostic {
    Position position;
    std::string message;
};

struct Loaded {
    std::optional<Config> config;      // present if there are no errors
    std::vector<Diagnostic> errors;    // in file order
    std::vector<Diagnostic> warnings;  // likewise
};

Loaded load_file(const std::string& path, const AdapterProbe& probe = {});
Loaded load_text(std::string_view text, const std::string& file, const AdapterProbe& probe = {});

/// Writes JSON that loads as the same configuration.
void print_json(std::ostream& out, const Config& config);

}  // namespace isthmus::config
