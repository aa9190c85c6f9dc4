#pragma once

#include <vector>

#include "cli/commands.hpp"
#include "lib/capture/record.hpp"

namespace isthmus::cli {

struct CaptureOptions {
    std::string port;
    std::string interface;
    std::vector<std::string> filter;  // its words
    std::string file = "-";
    std::string direction = "inout";
    std::uint64_t count = UINT64_MAX;
    std::uint64_t max_size = UINT64_MAX;
    std::uint32_t snap_length = 0;  // all
    std::size_t buffer_size = capture::usual_buffer;
    bool drops = false;
    bool only_drops = false;
};

Exit capture_packets(const CaptureOptions& options, const std::string& instance);

}  // namespace isthmus::cli
