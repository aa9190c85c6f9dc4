#pragma once

#include <map>

#include "cli/decode/transport.hpp"

namespace isthmus::decoder {

/// Counts what a capture holds.
class Tally {
public:
    void add(const Contents& contents);

    std::uint64_t frames() const { return frames_; }
    bool has_bad_crc() const { return icrcs_.contains(Verdict::bad) || vcrcs_.contains(Verdict::bad); }
    /// One line, without its line feed.
    std::string summary() const;

private:
    std::uint64_t frames_ = 0;
    std::uint64_t packets_ = 0;
    std::uint64_t ipoib_frames_ = 0;
    std::map<Verdict, std::uint64_t> icrcs_;
    std::map<Verdict, std::uint64_t> vcrcs_;
};

}  // namespace isthmus::decoder
