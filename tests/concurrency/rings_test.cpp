// The rings between threads, and the watermarks that keep alive what their items point at.
#include "dataplane/capture/rings.hpp"

#include "dataplane/worker/handover.hpp"
#include "lib/net/ip_packet.hpp"
#include "tests/concurrency/race.hpp"

namespace isthmus::test::rings_test {
namespace {

using Rings = Race;

TEST_F(Rings, EachItemArrivesOnceAndInOrderWithWhatItPointsAt) {
    std::array<Ring<Payload*>, readers> commands{Ring<Payload*>{8}, Ring<Payload*>{8}};
    std::array<std::uint64_t, readers> pushed{};
    std::array<std::uint64_t, readers> popped{};
    const auto read = [&](std::size_t reader, std::size_t /*round*/) {
        std::array<Payload*, 3> space{};
        for (Payload* const item : commands[reader].pop(space)) {
            EXPECT_EQ(std::unique_ptr<Payload> { item } -> value(), popped[reader]++);
        }
    };
    const auto write = [&](std::size_t round) {
        auto item = std::make_unique<Payload>(pushed[round % readers]);
        if (commands[round % readers].push(item.get())) {
            std::ignore = item.release();
            ++pushed[round % readers];
        }
    };
    run(50000, write, read);
    for (std::size_t reader = 0; reader < readers; ++reader) {
        while (!commands[reader].empty()) {
            read(reader, 0);
        }
    }
    EXPECT_EQ(popped, pushed);
    EXPECT_GT(pushed[0], 8U);
}

// Both workers pass quiescent states while an item waits, so only the watermarks protect it.
TEST_F(Rings, WhatIsHandedOverOutlivesItsGracePeriod) {
    Published<Payload> endpoint;
    endpoint.publish(Payload{0}, reclaimer);
    Handover<const Payload*> handover{readers};
    handover.connect(0, 1, 64);
    handover.connect(1, 0, 64);
    handover.report_to(reclaimer);
    std::array<std::uint64_t, readers> last{};
    const auto work = [&](std::size_t worker, std::size_t round) {
        const Payload* found = endpoint.get();
        handover.push(worker, 1 - worker, {&found, 1});
        const auto use = [&](std::span<const Payload*> items) {
            for (const Payload* const item : items) {
                EXPECT_GE(item->value(), std::exchange(last[worker], item->value()));
            }
        };
        handover.drain(worker, use, round % 3);
    };
    run(20000, [&](std::size_t round) { endpoint.publish(Payload{round}, reclaimer); }, work);
    EXPECT_GT(std::min(last[0], last[1]), 0U);
}

TEST_F(Rings, ACapturesRecordIsWholeOrCountedAsLost) {
    capture::Ring::Shared shared{};
    std::array<std::uint8_t, 1000> memory{};
    capture::Ring writing{shared, memory};
    capture::Ring reading{shared, memory};
    std::uint64_t written = 0;
    std::uint64_t taken = 0;
    const auto write = [&](std::size_t /*round*/) {
        const Buffer packet(1 + written % 200, written);
        const Bytes part = packet;
        writing.write(written++, {}, {{&part, 1}, static_cast<std::uint32_t>(packet.size())}, 1000, "");
    };
    const auto read = [&](std::size_t reader, std::size_t /*round*/) {
        for (Buffer contents; const auto record = reader == 0 ? reading.peek() : std::nullopt;) {
            reading.take(*record, contents);
            EXPECT_EQ(record->stamp, taken++ + record->lost);
            EXPECT_EQ(contents, Buffer(1 + record->stamp % 200, record->stamp));
        }
    };
    run(20000, write, read);
    read(0, 0);
    EXPECT_EQ(taken + reading.lost(), written);
    EXPECT_GT(taken, memory.size() / sizeof(capture::Record));
}

}  // namespace
}  // namespace isthmus::test::rings_test
