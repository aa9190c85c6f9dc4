// The rings between the gateway and the command, and the command's clock.
#include "dataplane/capture/rings.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "cli/capture/clock.hpp"

namespace isthmus::capture {
namespace {

void write(Ring& ring, std::uint64_t number, std::size_t size) {
    const std::vector<std::uint8_t> bytes(size, number);
    const std::array parts{Bytes{bytes}.first(size / 3), Bytes{bytes}.subspan(size / 3)};
    ring.write(number, Direction::in, {parts, static_cast<std::uint32_t>(size)}, longest_snap, "");
}

TEST(Rings, EachRecordArrivesWholeAndInOrderOrIsCounted) {
    constexpr std::uint64_t count = 50'000;
    const Rings::Shape shape{.workers = 3, .buffer_size = smallest_buffer};
    const Descriptor memory = Rings::allocate(shape).value();
    const auto writer = Rings::map(memory, shape).value();
    const auto reader = Rings::map(memory, shape).value();
    std::atomic<bool> has_ended = false;
    const std::jthread writing{[&] {
        for (std::uint64_t number = 0; number < count; ++number) {
            write((*writer)[1], number, number % 3001);
        }
        has_ended = true;
    }};
    Ring& ring = (*reader)[1];
    std::uint64_t taken = 0;
    for (std::vector<std::uint8_t> contents; !has_ended || ring.peek();) {
        if (const auto record = ring.peek()) {
            ring.take(*record, contents);
            ASSERT_EQ(record->stamp, taken++ + record->lost);
            ASSERT_TRUE(contents == std::vector<std::uint8_t>(record->stamp % 3001, record->stamp));
        }
    }
    EXPECT_EQ(taken + ring.lost(), count);
    EXPECT_FALSE((*reader)[0].peek() || (*reader)[2].peek() || (*reader)[3].peek());
}

TEST(Rings, AFullRingKeepsWhatItHasAndGoesOnAroundItsEnd) {
    Ring::Shared shared{};
    std::array<std::uint8_t, 2 * (sizeof(Record) + 100) + 7> data{};
    Ring writer{shared, data};
    Ring reader{shared, data};
    std::vector<std::uint8_t> contents;
    write(writer, 0, 100);
    for (std::uint64_t number = 1; number < 300; ++number) {
        write(writer, number, 100);
        write(writer, 999, 1);
        ASSERT_EQ(reader.lost(), number);
        reader.take(reader.peek().value(), contents);
        ASSERT_EQ(contents, std::vector<std::uint8_t>(100, number - 1));
    }
}

TEST(Rings, AReaderCannotMakeTheWriterStrayOrFault) {
    Ring::Shared shared{};
    std::array<std::uint8_t, 256> data{};
    Ring writer{shared, data};
    shared.read = 1 << 20;
    write(writer, 1, 10);
    EXPECT_EQ(writer.lost(), 1U);

    const Descriptor memory = Rings::allocate({}).value();
    EXPECT_NE(ftruncate(memory.get(), 0), 0);
    EXPECT_FALSE(Rings::map(memory, {.workers = 2}));
}

TEST(Clock, StampsFallBetweenItsReadingsAndNeverGoBack) {
    Clock clock{{.stamp = 1000, .nanoseconds = 50'000}};
    clock.advance({.stamp = 5000, .nanoseconds = 52'000});
    EXPECT_EQ(clock.time_of(1000), 50'000);
    EXPECT_EQ(clock.time_of(4000), 51'500);
    EXPECT_EQ(clock.time_of(3000), 51'500);
}

}  // namespace
}  // namespace isthmus::capture
