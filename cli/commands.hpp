// The subcommands. Each returns the process's exit status.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace isthmus::cli {

enum class Exit : int { good = 0, failed = 1, bad_input = 2 };

struct QueryOptions {
    std::string kind;
    std::string target;
    std::string port;
    std::uint16_t pkey = 0;  // none
};

struct MulticastOptions {
    std::string action;
    std::string group;
    std::string interface;
};

struct RpingOptions {
    std::string address;
    std::string port;
    std::string entry;
    std::uint16_t service_port = 0;
    std::uint32_t count = 100;
    std::uint32_t size = 64;
    std::uint16_t timeout = 10;  // seconds
};

/// Writes one line to standard error.
Exit complain(const std::string& message, Exit status);

/// `instance` is the name that the file must give, unless it is empty.
Exit run(const std::string& config_file, const std::string& instance, const std::string& log_level);
Exit reload(bool dry_run, const std::string& instance, bool json);
Exit drain(bool undo, const std::string& instance, bool json);
Exit check(const std::string& config_file, bool print);
Exit doctor(const std::optional<std::string>& config_file, bool suggest, bool json);
Exit show(const std::string& topic, const std::string& instance, bool json);
Exit query(const QueryOptions& options, const std::string& instance, bool json);
Exit multicast(const MulticastOptions& options, const std::string& instance);
Exit probe_with_rping(const RpingOptions& options, const std::string& instance, bool json);
Exit decode(const std::string& capture_file, bool json);

}  // namespace isthmus::cli
