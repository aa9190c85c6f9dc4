#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>

#include "control/logging/outlet.hpp"
#include "control/logging/throttle.hpp"
#include "dataplane/descriptor.hpp"

namespace isthmus::log {
namespace {

using namespace std::chrono_literals;

constexpr Instant start{1h};

std::size_t admitted(Throttle& throttle, std::size_t count, Instant now, Level level = Level::warning,
                     std::string_view site = "flood") {
    std::size_t passed = 0;
    for (std::size_t number = 1; number <= count; ++number) {
        passed += throttle.admit(level, site, std::to_string(number), now) ? 1 : 0;
    }
    return passed;
}

TEST(Throttle, CountsWhatItSuppressesAndThenAdmitsALineASecond) {
    Throttle throttle;
    EXPECT_EQ(admitted(throttle, 100, start), 20);
    EXPECT_EQ(admitted(throttle, 7, start + 1500ms), 0);
    EXPECT_TRUE(throttle.take_summaries(start + 1500ms).empty());

    const auto summaries = throttle.take_summaries(start + 2s);
    ASSERT_EQ(summaries.size(), 1);
    EXPECT_EQ(summaries[0].level, Level::warning);
    EXPECT_EQ(summaries[0].text, "suppressed 87 similar lines, ending with: 7");
    EXPECT_TRUE(throttle.take_summaries(start + 3s).empty());
    EXPECT_EQ(admitted(throttle, 100, start + 3s), 3);

    throttle.take_summaries(start + 1h);
    EXPECT_EQ(admitted(throttle, 100, start + 1h), 20);
}

TEST(Throttle, LimitsEachSiteByItself) {
    Throttle throttle;
    admitted(throttle, 100, start);
    EXPECT_EQ(admitted(throttle, 100, start, Level::warning, "other"), 20);
    EXPECT_EQ(admitted(throttle, 5000, start, Level::debug), 2000);
}

TEST(Throttle, HasRoomForNewSubjectsAtOnce) {
    Throttle throttle;
    admitted(throttle, 20, start);
    throttle.set_subjects(4096);
    EXPECT_EQ(admitted(throttle, 5000, start), 4096);
}

TEST(Outlet, KeepsWhatFitsWhileThePipeIsFullAndCountsTheRest) {
    for (const int flags : {0, O_NONBLOCK}) {
        std::array<int, 2> ends{};
        ASSERT_EQ(pipe(ends.data()), 0);
        const Descriptor source{ends[0]};
        const Descriptor sink{ends[1]};
        fcntl(sink.get(), F_SETFL, flags);
        std::string text(fcntl(sink.get(), F_GETPIPE_SZ), '-');
        ASSERT_EQ(::write(sink.get(), text.data(), text.size()), text.size());

        Outlet outlet{sink.get(), 6};
        for (const char* const line : {"a\n", "b\n", "c\n", "d\n", "e\n"}) {
            outlet.write(line);
        }
        outlet.flush(1ms);
        EXPECT_EQ(outlet.take_lost(), 0);

        ASSERT_EQ(read(source.get(), text.data(), text.size()), text.size());
        outlet.flush(1min);
        EXPECT_EQ(outlet.take_lost(), 2);
        outlet.write("f\n");
        outlet.flush(1min);
        text.resize(read(source.get(), text.data(), text.size()));
        EXPECT_EQ(text, "a\nb\nc\nf\n");
    }
}

}  // namespace
}  // namespace isthmus::log
