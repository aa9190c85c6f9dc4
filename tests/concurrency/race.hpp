// One writer against two readers, which keep to the Reclaimer's rules as workers do.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "dataplane/tables/reclaimer.hpp"

namespace isthmus::test {

/// Its words are plain memory, so ThreadSanitizer reports a reader that is not ordered after their writing, or before
/// their poisoning.
struct Payload {
    explicit Payload(std::uint64_t value) : words{value, ~value} {}
    Payload(Payload&&) = default;
    ~Payload() { static_cast<volatile std::uint64_t&>(words[1]) = words[0]; }

    std::uint64_t value() const {
        EXPECT_EQ(words[0], ~words[1]) << "it is torn, or has been freed";
        return words[0];
    }

    std::array<std::uint64_t, 2> words;
};

class Race : public testing::Test {
protected:
    static constexpr std::size_t readers = 2;

    /// The writer goes on until it, and each reader, has had that many rounds.
    void run(std::size_t rounds, const std::function<void(std::size_t round)>& write,
             const std::function<void(std::size_t reader, std::size_t round)>& read) {
        std::array<std::atomic<std::size_t>, readers> progress{};
        std::vector<std::jthread> threads;
        for (std::size_t reader = 0; reader < readers; ++reader) {
            threads.emplace_back([&, reader](const std::stop_token& end) {
                reclaimer.online(reader);
                for (std::size_t round = 0; !end.stop_requested(); ++round) {
                    read(reader, round);
                    reclaimer.quiescent(reader);
                    progress[reader].store(round, std::memory_order_relaxed);  // it must order nothing
                    take_breath(reader, round);
                }
                reclaimer.offline(reader);
            });
        }
        const auto is_behind = [&](const auto& done) { return done.load(std::memory_order_relaxed) < rounds; };
        for (std::size_t round = 0; !HasFailure() && (round < rounds || std::ranges::any_of(progress, is_behind));
             ++round) {
            write(round);
            reclaimer.collect();
            if (round % 16 == 0) {
                std::this_thread::yield();
            }
        }
        threads.clear();
    }

    Reclaimer reclaimer{readers};

private:
    /// With few CPUs the threads would otherwise meet only when a time slice ends.
    void take_breath(std::size_t reader, std::size_t round) const {
        if (round % 32 == 0) {
            reclaimer.offline(reader);
            std::this_thread::yield();
            reclaimer.online(reader);
        }
    }
};

}  // namespace isthmus::test
