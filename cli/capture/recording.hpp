// Takes a capture's records out of the gateway's rings, in the order of their times, and writes them within the limits.
#pragma once

#include "cli/capture/clock.hpp"
#include "cli/capture/output.hpp"
#include "cli/capture/pcapng.hpp"
#include "dataplane/capture/rings.hpp"

namespace isthmus::capture {

class Recording {
public:
    struct Limits {
        std::uint64_t packets = UINT64_MAX;
        std::uint64_t bytes = UINT64_MAX;  // at least empty_size()
    };

    /// Of a file without packets.
    static std::size_t empty_size(const pcapng::Heading& heading);

    Recording(Rings& rings, Output& output, const pcapng::Heading& heading, Limits limits, Clock::Reading start);

    /// Writes what was captured until `now`. False if there was nothing.
    bool catch_up(Clock::Reading now);
    bool is_full() const { return is_full_; }
    /// Those that would have been written if the rings had had room.
    std::uint64_t lost() const;
    void finish();

private:
    std::optional<std::size_t> find_oldest() const;
    void write_from(std::size_t ring);

    Rings& rings_;
    Output& output_;
    DataLink link_type_;
    Limits limits_;
    Clock clock_;
    std::vector<std::uint64_t> lost_;  // by ring, before its last record that was written
    std::uint64_t packets_ = 0;
    bool is_full_ = false;
    Buffer contents_;
    Buffer block_;
};

}  // namespace isthmus::capture
