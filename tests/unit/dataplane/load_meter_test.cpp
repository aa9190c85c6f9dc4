#include "dataplane/worker/load_meter.hpp"

#include <gmock/gmock.h>

namespace isthmus {
namespace {

using testing::FieldsAre;
using testing::Optional;

class LoadMeterTest : public testing::Test {
protected:
    static constexpr std::uint64_t cycles_per_interval = 1000;

    void work(std::uint64_t cycles, std::uint64_t packets, std::uint64_t bursts) {
        counters.busy_cycles.add(cycles);
        counters.packets.add(packets);
        counters.bursts.add(bursts);
    }

    void pass(unsigned intervals) {
        for (; intervals != 0; --intervals) {
            meter.sample(now += cycles_per_interval);
        }
    }

    WorkerCounters counters{0};
    std::uint64_t now = 123'456;
    LoadMeter meter{counters, now};
};

TEST_F(LoadMeterTest, HasNoFiguresWithoutPackets) {
    EXPECT_THAT(meter.load(now), FieldsAre(0, std::nullopt, std::nullopt));
    work(250, 0, 0);
    pass(1);
    EXPECT_THAT(meter.load(now), FieldsAre(0.25, std::nullopt, std::nullopt));
}

TEST_F(LoadMeterTest, CoversTheLastSecondAndNoMore) {
    pass(10);
    work(1000, 10, 4);
    pass(4);
    EXPECT_THAT(meter.load(now), FieldsAre(0.25, Optional(100), Optional(2.5)));
    pass(1);
    EXPECT_THAT(meter.load(now), FieldsAre(0, std::nullopt, std::nullopt));
}

TEST_F(LoadMeterTest, CountsWhatOtherWorkersHandOver) {
    work(500, 0, 0);
    counters.handed_packets.add(5);
    EXPECT_THAT(meter.load(now + 1000), FieldsAre(0.5, Optional(100), std::nullopt));
    work(500, 15, 1);
    EXPECT_THAT(meter.load(now + 1000), FieldsAre(1, Optional(50), Optional(15)));
}

TEST_F(LoadMeterTest, ARoundFromBeforeTheSampleCannotMakeItMoreThanBusy) {
    work(1200, 1, 1);
    EXPECT_EQ(meter.load(now + 1000).busy_share, 1);
}

}  // namespace
}  // namespace isthmus
