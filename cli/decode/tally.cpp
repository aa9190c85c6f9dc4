#include "cli/decode/tally.hpp"

#include <fmt/format.h>

namespace isthmus::decoder {
namespace {

std::string count_of(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe(std::string_view crc, const std::map<Verdict, std::uint64_t>& verdicts) {
    std::string text;
    for (const auto& [verdict, count] : verdicts) {
        text += fmt::format("{} {} {}", text.empty() ? fmt::format("; {}", crc) : ",", count, to_string(verdict));
    }
    return text;
}

}  // namespace

void Tally::add(const Contents& contents) {
    ++frames_;
    if (const auto* packet = std::get_if<Packet>(&contents)) {
        ++packets_;
        ++icrcs_[packet->icrc];
        if (packet->vcrc) {
            ++vcrcs_[*packet->vcrc];
        }
    } else if (std::holds_alternative<IpoibSummary>(contents)) {
        ++ipoib_frames_;
    }
}

std::string Tally::summary() const {
    std::string line = fmt::format("{}: {}", count_of(frames_, "frame"), count_of(packets_, "transport packet"));
    if (ipoib_frames_ != 0) {
        line += fmt::format(", {} IPoIB without transport headers", ipoib_frames_);
    }
    if (const std::uint64_t others = frames_ - packets_ - ipoib_frames_; others != 0) {
        line += fmt::format(", {} other", others);
    }
    return line + describe("ICRC", icrcs_) + describe("VCRC", vcrcs_);
}

}  // namespace isthmus::decoder
