// What a worker has done in about the last second. The control thread works it out from the counters.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>

#include "dataplane/worker/counters.hpp"
#include "lib/base/time.hpp"

namespace isthmus {

class LoadMeter {
public:
    struct Load {
        double busy_share = 0;
        std::optional<double> cycles_per_packet;  // absent: it had no packet
        std::optional<double> burst_size;         // absent: it had none from a device
    };

    /// How often sample() is to be called.
    static constexpr Duration interval = std::chrono::milliseconds{250};

    /// `now` is the timestamp counter, here and below.
    LoadMeter(const WorkerCounters& counters, std::uint64_t now) : counters_(counters) { sample(now); }

    void sample(std::uint64_t now) {
        samples_.push_back(read(now));
        if (samples_.size() > samples_kept) {
            samples_.pop_front();
        }
    }

    Load load(std::uint64_t now) const {
        const Sample& first = samples_.front();
        const Sample last = read(now);
        const std::uint64_t busy = last.busy_cycles - first.busy_cycles;
        const std::uint64_t received = last.received - first.received;
        // A round is counted when it ends, so it may have begun before the first sample.
        return {.busy_share = std::min(ratio(busy, last.time - first.time).value_or(0), 1.0),
                .cycles_per_packet = ratio(busy, received + last.handed - first.handed),
                .burst_size = ratio(received, last.bursts - first.bursts)};
    }

private:
    struct Sample {
        std::uint64_t time;
        std::uint64_t busy_cycles;
        std::uint64_t received;
        std::uint64_t handed;
        std::uint64_t bursts;
    };

    static constexpr std::size_t samples_kept = 1 + std::chrono::seconds{1} / interval;

    static std::optional<double> ratio(std::uint64_t part, std::uint64_t whole) {
        return whole == 0 ? std::nullopt : std::optional{static_cast<double>(part) / static_cast<double>(whole)};
    }

    Sample read(std::uint64_t now) const {
        return {now, counters_.busy_cycles.get(), counters_.packets.get(), counters_.handed_packets.get(),
                counters_.bursts.get()};
    }

    const WorkerCounters& counters_;
    std::deque<Sample> samples_;
};

}  // namespace isthmus
