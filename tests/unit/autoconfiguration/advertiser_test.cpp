#include "lib/neighbor/advertiser.hpp"

#include "tests/unit/lib/support.hpp"

namespace isthmus::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

const Instant start{1h};

RouterAdvertisement from(std::string_view source, std::set<Prefix> prefixes = {}) {
    return {.source = ip(source), .managed = true, .router_lifetime = 1800s, .prefixes = std::move(prefixes)};
}

RouterAdvertisement farewell(std::string_view source) {
    return {.source = ip(source), .managed = true};
}

struct Link {
    explicit Link(std::uint32_t seed = 1, Duration interval = 600s) : advertiser(seed) {
        advertiser.offer(from("fe80::1"), interval, now);
    }

    /// Goes on to the next deadline.
    std::vector<RouterAdvertisement> next() {
        now = advertiser.next_deadline().value();
        EXPECT_THAT(advertiser.expire(now - 1ns), IsEmpty());
        return advertiser.expire(now);
    }
    Duration wait() {
        const Instant before = now;
        EXPECT_EQ(next().size(), 1U);
        return now - before;
    }
    void settle() {
        for (int count = 0; count < 3; ++count) {
            next();
        }
    }

    Advertiser advertiser;
    Instant now = start;
};

auto within(Duration least, Duration most) {
    return testing::AllOf(testing::Ge(least), testing::Le(most));
}

TEST(Advertiser, StartsQuicklyAndThenKeepsRandomIntervals) {
    Link link;
    EXPECT_THAT((std::vector{link.wait(), link.wait(), link.wait()}), ElementsAre(0s, 16s, 16s));
    Link hasty{1, 4s};
    hasty.next();
    std::set<Duration> waits;
    for (int count = 0; count < 200; ++count) {
        EXPECT_THAT(*waits.insert(link.wait()).first, within(200s, 600s));
        EXPECT_THAT(hasty.wait(), within(3s, 4s));
    }
    EXPECT_GT(*waits.rbegin() - *waits.begin(), 300s);
}

TEST(Advertiser, AnswersWithinHalfASecondOfTheFirstSolicitation) {
    std::set<Duration> delays;
    for (std::uint32_t seed = 1; seed < 50; ++seed) {
        Link link{seed};
        link.settle();
        link.advertiser.on_solicitation(link.now += 10s);
        const auto due = link.advertiser.next_deadline();
        link.advertiser.on_solicitation(link.now);
        EXPECT_EQ(link.advertiser.next_deadline(), due);
        EXPECT_THAT(*delays.insert(link.wait()).first, within(0s, 500ms));
        EXPECT_GE(link.wait(), 200s);
    }
    EXPECT_GT(delays.size(), 40U);
}

TEST(Advertiser, NothingBringsTwoCloserThanThreeSeconds) {
    Link link;
    link.next();
    for (int round = 0; round < 50; ++round) {
        link.advertiser.on_solicitation(link.now);
        EXPECT_THAT(link.wait(), within(3s, 3500ms));
        link.advertiser.repeat(link.now);
        EXPECT_EQ(link.wait(), 3s);
        link.advertiser.pause();
        link.advertiser.offer(from("fe80::1"), 600s, link.now);
        EXPECT_EQ(link.wait(), 3s);
    }
}

TEST(Advertiser, SameOfferChangesNothing) {
    Link link;
    link.settle();
    const auto due = link.advertiser.next_deadline();
    link.advertiser.offer(from("fe80::1"), 600s, link.now + 10s);
    EXPECT_EQ(link.advertiser.next_deadline(), due);
}

TEST(Advertiser, KeepsQuietWhilePaused) {
    Link link;
    link.advertiser.pause();
    link.advertiser.on_solicitation(start);
    link.advertiser.repeat(start);
    EXPECT_EQ(link.advertiser.next_deadline(), std::nullopt);
    EXPECT_THAT(link.advertiser.expire(start + 1h), IsEmpty());
}

TEST(Advertiser, BidsFarewellOnceAndOnlyIfItWasHeard) {
    EXPECT_EQ(Link{}.advertiser.withdraw(), std::nullopt);
    Link link;
    link.next();
    link.advertiser.hand_over(ip("fe80::2"));
    EXPECT_EQ(link.advertiser.withdraw(), farewell("fe80::1"));
    EXPECT_EQ(link.advertiser.withdraw(), std::nullopt);
    EXPECT_EQ(link.advertiser.next_deadline(), std::nullopt);
}

TEST(Advertiser, TakesBackAFormerSourceUnlessItHasMoved) {
    Link link;
    link.next();
    link.advertiser.offer(from("fe80::2"), 600s, link.now);
    EXPECT_THAT(link.next(), ElementsAre(from("fe80::2"), farewell("fe80::1")));
    link.advertiser.hand_over(ip("fe80::2"));
    link.advertiser.offer(from("fe80::1"), 600s, link.now);
    EXPECT_THAT(link.next(), ElementsAre(from("fe80::1")));
    link.advertiser.hand_over(ip("fe80::1"));
    EXPECT_EQ(link.advertiser.withdraw(), std::nullopt);
}

TEST(Advertiser, RetiresAPrefixThreeTimesUnlessItComesBack) {
    const Prefix first = prefix("2001:db8:1::/64");
    const Prefix second = prefix("2001:db8:2::/64");
    Link link;
    link.advertiser.offer(from("fe80::1", {first, second}), 600s, link.now);
    link.settle();
    link.advertiser.offer(from("fe80::1"), 600s, link.now);
    link.advertiser.offer(from("fe80::1", {second}), 600s, link.now);
    for (int count = 0; count < 3; ++count) {
        EXPECT_THAT(link.next().at(0).retired_prefixes, ElementsAre(first));
    }
    EXPECT_THAT(link.next(), ElementsAre(from("fe80::1", {second})));
}

}  // namespace
}  // namespace isthmus::test
