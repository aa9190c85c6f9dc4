// The subcommands that look into a running gateway: `ping`, `explain` and `top`.
#pragma once

#include "cli/commands.hpp"

namespace isthmus::cli {

/// What `ping` sends and `explain` imagines. An empty text is not given.
struct PacketOptions {
    std::string address;
    std::string vrf;
    std::string interface;
    std::string source;
    std::optional<std::uint16_t> size;
    bool dont_fragment = false;
};

struct PingOptions {
    PacketOptions packet;
    std::uint32_t count = 5;
    std::optional<double> interval;  // seconds, as is the next
    double timeout = 1;
    bool sweep = false;
};

struct ExplainOptions {
    PacketOptions packet;
    std::string from;
    unsigned ttl = 64;
    std::string protocol;
    std::uint16_t source_port = 0;
    std::uint16_t destination_port = 0;
};

struct TopOptions {
    double interval = 1;  // seconds
    std::uint32_t count = 0;
};

Exit probe_with_ping(const PingOptions& options, const std::string& instance, bool json);
Exit explain(const ExplainOptions& options, const std::string& instance, bool json);
Exit watch_top(const TopOptions& options, const std::string& instance, bool json);

}  // namespace isthmus::cli
