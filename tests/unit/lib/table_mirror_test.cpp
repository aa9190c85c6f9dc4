#include "lib/route/table_mirror.hpp"

#include <gmock/gmock.h>

#include <string>

namespace isthmus::test::table_mirror_test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum TableMirror::Arrival;

KernelRoute route(unsigned number, unsigned device = 1) {
    return {{Prefix::parse("2001:db8::/32").value(), number}, {.hops = {{device}}}};
}

/// Routes are told apart by their metrics. The sink logs "+METRIC@DEVICE" and "-METRIC".
class MirrorTest : public testing::Test, public TableMirror::Sink {
protected:
    static constexpr std::size_t capacity = 20;

    bool add(const KernelRoute::Key& key, const KernelRoute::Way& way) override {
        const unsigned device = way.hops.front().device;
        if (device != foreign) {
            calls.push_back("+" + std::to_string(key.metric) + "@" + std::to_string(device));
        }
        return device != foreign;
    }
    void remove(const KernelRoute::Key& key) override { calls.push_back("-" + std::to_string(key.metric)); }

    void finish_listing(const std::vector<KernelRoute>& routes) {
        for (const KernelRoute& each : routes) {
            mirror.on_listed(each);
        }
        mirror.end_listing();
        while (mirror.is_sweeping()) {
            mirror.sweep(1);
        }
    }
    void list(const std::vector<KernelRoute>& routes) {
        mirror.begin_listing();
        finish_listing(routes);
    }
    void start_with(const std::vector<KernelRoute>& routes) {
        list(routes);
        calls.clear();
    }

    unsigned foreign = 9;
    std::vector<std::string> calls;
    TableMirror mirror{*this, capacity};
};

TEST_F(MirrorTest, ReplacesWithoutAGapOrAListing) {
    start_with({route(1)});
    mirror.on_added(route(1, 2), replacing);
    mirror.on_removed(route(1, 2));
    EXPECT_THAT(calls, ElementsAre("+1@2", "-1", "-1"));
    EXPECT_FALSE(mirror.take_doubt());
}

TEST_F(MirrorTest, AListingTouchesOnlyWhatDiffers) {
    start_with({route(1), route(2), route(3)});
    list({route(1), route(3, 2), route(4)});
    EXPECT_THAT(calls, ElementsAre("+3@2", "-3", "+4@1", "-2"));
    EXPECT_FALSE(mirror.take_doubt());
}

TEST_F(MirrorTest, UsesTheFirstOfSiblingsAndAsksWhenOneChanges) {
    list({route(1, 1), route(1, 2)});
    mirror.on_removed(route(1, 1));
    EXPECT_THAT(calls, ElementsAre("+1@1"));
    EXPECT_TRUE(mirror.take_doubt());
}

TEST_F(MirrorTest, ANoticeOutweighsAListingThatMayBeOlder) {
    start_with({route(1), route(2)});
    mirror.begin_listing();
    mirror.on_added(route(1, 2), replacing);
    mirror.on_added(route(3), alone);
    finish_listing({route(1), route(2)});
    EXPECT_THAT(calls, ElementsAre("+1@2", "-1", "+3@1"));
    EXPECT_TRUE(mirror.take_doubt());
}

TEST_F(MirrorTest, AListingDoesNotBringBackWhatWasRemovedMeanwhile) {
    mirror.begin_listing();
    mirror.on_removed(route(1));
    finish_listing({route(1)});
    EXPECT_THAT(calls, IsEmpty());
}

TEST_F(MirrorTest, ARouteSurvivesOneListingWithGapsButNotTwo) {
    start_with({route(1)});
    for (const std::size_t left : {1, 0}) {
        mirror.begin_listing();
        mirror.on_removed(route(7));
        finish_listing({});
        EXPECT_EQ(mirror.taken(), left);
        EXPECT_EQ(mirror.take_doubt(), left != 0);
    }
}

TEST_F(MirrorTest, FollowsADeviceThatChangesHands) {
    start_with({route(1, 1), route(2, 9), route(3, 2)});
    EXPECT_EQ(mirror.skipped(), 1);
    foreign = 1;
    mirror.reconsider(1);
    mirror.reconsider(9);
    EXPECT_THAT(calls, ElementsAre("-1", "+2@9"));
    calls.clear();
    mirror.clear();
    EXPECT_THAT(calls, ElementsAre("-2", "-3"));
}

TEST_F(MirrorTest, StopsAtItsCapacityAndAsksAgainWhenThereIsRoom) {
    list({});
    for (unsigned number = 0; number <= capacity; ++number) {
        EXPECT_FALSE(mirror.has_overflowed());
        mirror.on_added(route(number), alone);
    }
    EXPECT_TRUE(mirror.has_overflowed());
    EXPECT_EQ(mirror.taken(), capacity);
    for (unsigned number = 0; number < 3; ++number) {
        EXPECT_FALSE(mirror.take_doubt());
        mirror.on_removed(route(number));
    }
    EXPECT_TRUE(mirror.take_doubt());
}

}  // namespace
}  // namespace isthmus::test::table_mirror_test
