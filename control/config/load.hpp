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

/// For a file that names none: the first two that the calling thread may use.
Cpus default_cpus();

Loaded load_file(const std::string& path, const AdapterProbe& probe = {}, const Cpus& defaults = default_cpus());
Loaded load_text(std::string_view text, const std::string& file, const AdapterProbe& probe = {},
                 const Cpus& defaults = default_cpus());

/// FILE:LINE:COLUMN: cause
std::string describe(const std::string& file, const Diagnostic& diagnostic);

/// Writes JSON that loads as the same configuration.
void print_json(std::ostream& out, const Config& config);

}  // namespace isthmus::config
