// An input is a list of steps, with a marker between them so that the fuzzer can splice them. A step's first byte says
// how the rest is to be used.
#pragma once

#include <algorithm>

#include "tests/virtual/hardware.hpp"

namespace isthmus::fuzz {

struct Step {
    simulation::Shape shape{};   // bits 0 and 1
    Duration pause{};            // bits 2 and 3: how much time passes afterwards. With none, frames share a burst
    bool keeps_lengths = false;  // bit 4. Checksums are mended in any case
    unsigned choice = 0;         // bits 5 to 7, for the target
    Buffer bytes;
};

inline std::vector<Step> steps_in(Bytes input) {
    using namespace std::chrono_literals;
    constexpr std::string_view marker = "<;;>";
    constexpr std::array<Duration, 4> pauses{1ms, 0ms, 30ms, 1100ms};
    constexpr std::size_t most_steps = 24;
    std::vector<Step> steps;
    while (!input.empty() && steps.size() < most_steps) {
        const unsigned how = input[0];
        const auto found = std::ranges::search(input.subspan(1), marker);
        steps.push_back({static_cast<simulation::Shape>(how & 3), pauses.at(how >> 2 & 3), (how & 16) != 0, how >> 5,
                         Buffer(input.begin() + 1, found.begin())});
        input = {found.end(), input.end()};
    }
    return steps;
}

}  // namespace isthmus::fuzz
