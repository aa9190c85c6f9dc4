// The subcommands. Each returns the process's exit status.
#pragma once

#include <string>

namespace isthmus::cli {

enum class Exit : int { good = 0, failed = 1, bad_input = 2 };

/// Writes one line to standard error.
Exit complain(const std::string& message, Exit status);

Exit run(const std::string& config_file, const std::string& log_level);
Exit check(const std::string& config_file, bool print);
Exit show(const std::string& topic, const std::string& instance, bool json);
Exit decode(const std::string& capture_file, bool json);

}  // namespace isthmus::cli
