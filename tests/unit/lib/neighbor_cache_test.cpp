#include "lib/neighbor/cache.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::neighbor_cache_test {
namespace {

using namespace std::chrono_literals;
using State = NeighborCache::State;
using Solicit = NeighborCache::Solicit;
using Install = NeighborCache::Install;
using Withdraw = NeighborCache::Withdraw;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

NeighborKey host(std::uint32_t number) {
    return {InterfaceId{}, IpAddress::from_ipv4(0xc6120000 + number)};
}

class NeighborCacheTest : public testing::Test {
protected:
    NeighborCache::Actions pass(Duration time, bool used) {
        NeighborCache::Actions all;
        const Instant end = now + time;
        while (cache.next_deadline() && *cache.next_deadline() <= end) {
            now = *cache.next_deadline();
            std::ranges::copy(cache.expire(now, [&](const NeighborKey&) { return used; }), std::back_inserter(all));
        }
        now = end;
        return all;
    }

    void learn(const NeighborKey& key) {
        cache.resolve(key, now);
        ASSERT_THAT(only<Install>(cache.hear(key, {.station = first, .confirms = true}, now)), SizeIs(1));
    }

    State state() const { return cache.entries().at(host(1)).state; }

    NeighborCache cache{{.size = 64, .reachable_time = 30s, .retransmit_time = 1s, .stale_time = 60s}, 1};
    Instant now;
    const Station first{mac(1)};
    const Station second{mac(2)};
};

TEST_F(NeighborCacheTest, ProbesAStaleNeighbourThatPacketsWaitFor) {
    learn(host(1));
    pass(30s, false);
    ASSERT_EQ(state(), State::stale);
    EXPECT_THAT(only<Solicit>(cache.resolve(host(1), now)), SizeIs(1));
    EXPECT_EQ(state(), State::probe);
}

TEST_F(NeighborCacheTest, AsksThreeTimesAndGivesUp) {
    EXPECT_THAT(only<Solicit>(cache.resolve(host(1), now)), SizeIs(1));
    EXPECT_THAT(cache.resolve(host(1), now), IsEmpty());
    EXPECT_THAT(only<Solicit>(pass(2999ms, false)), SizeIs(2));
    EXPECT_THAT(only<Withdraw>(pass(1ms, false)), SizeIs(1));
    EXPECT_THAT(cache.entries(), IsEmpty());
}

TEST_F(NeighborCacheTest, AnUnusedNeighborAgesOutInSilence) {
    learn(host(1));
    EXPECT_THAT(pass(30s, false), IsEmpty());
    EXPECT_EQ(state(), State::stale);
    EXPECT_THAT(pass(60s, false), ElementsAre(testing::VariantWith<Withdraw>(testing::_)));
}

TEST_F(NeighborCacheTest, ASilentNeighborInUseIsAskedDirectlyAndThenByBroadcast) {
    learn(host(1));
    const auto actions = pass(35s, true);
    std::vector<bool> direct;
    std::ranges::transform(only<Solicit>(actions), std::back_inserter(direct),
                           [](const Solicit& s) { return s.station.has_value(); });
    EXPECT_THAT(direct, ElementsAre(true, true, false, false, false));
    EXPECT_TRUE(std::holds_alternative<Withdraw>(actions.back()));
}

TEST_F(NeighborCacheTest, AnAnnouncementChangesOnlyWhatIsKnown) {
    EXPECT_THAT(cache.hear(host(1), {.station = first}, now), IsEmpty());
    learn(host(1));
    EXPECT_THAT(cache.hear(host(1), {.station = first}, now), IsEmpty());
    EXPECT_EQ(state(), State::reachable);
    EXPECT_EQ(only<Install>(cache.hear(host(1), {.station = second}, now)).at(0).station, second);
    EXPECT_EQ(state(), State::stale);
}

TEST_F(NeighborCacheTest, AClaimThatDoesNotOverrideOnlyCastsDoubt) {
    learn(host(1));
    EXPECT_THAT(cache.hear(host(1), {.station = second, .confirms = true, .overrides = false}, now), IsEmpty());
    EXPECT_EQ(state(), State::stale);
    EXPECT_EQ(cache.entries().at(host(1)).station, first);
}

TEST_F(NeighborCacheTest, APermanentEntryNeitherChangesNorAges) {
    cache.add_permanent(host(1), first, now);
    EXPECT_THAT(cache.hear(host(1), {.station = second, .creates = true}, now), IsEmpty());
    EXPECT_THAT(pass(1h, true), IsEmpty());
    EXPECT_EQ(state(), State::permanent);
}

TEST_F(NeighborCacheTest, NeitherAScanNorAFloodEvictsLiveNeighbors) {
    for (std::uint32_t live = 0; live < 48; ++live) {
        learn(host(live));
    }
    for (std::uint32_t other = 1000; other < 3000; ++other) {
        now += 1us;
        cache.resolve(host(other), now);
        cache.hear(host(other + 2000), {.station = second, .creates = true}, now);
        ASSERT_LE(cache.entries().size(), 64U);
    }
    learn(host(48));
    for (std::uint32_t live = 0; live <= 48; ++live) {
        EXPECT_EQ(cache.entries().at(host(live)).state, State::reachable);
    }
}

TEST_F(NeighborCacheTest, LiveNeighborsAreConfirmedAgainAndAgainDuringALongScan) {
    constexpr std::uint32_t live = 48;
    for (std::uint32_t number = 0; number < live; ++number) {
        learn(host(number));
    }
    std::size_t probes = 0;
    std::vector<Solicit> unanswered;
    for (std::uint32_t dead = 0; dead < 10'000; ++dead) {
        cache.resolve({InterfaceId{}, IpAddress{to_bytes(Uint128{0x2001'0db8} << 96 | dead)}}, now);
        // Answers take long enough for the scan to turn the open requests over several times.
        if (dead % 80 == 0) {
            for (const Solicit& probe : std::exchange(unanswered, {})) {
                cache.hear(probe.key, {.station = first, .confirms = true}, now);
                ++probes;
            }
        }
        std::ranges::copy_if(only<Solicit>(pass(10ms, true)), std::back_inserter(unanswered),
                             [](const Solicit& request) { return request.station.has_value(); });
    }
    EXPECT_GE(probes, 3 * live);
    for (std::uint32_t number = 0; number < live; ++number) {
        EXPECT_EQ(cache.entries().at(host(number)).station, first);
    }
}

TEST_F(NeighborCacheTest, ATableFullOfLiveNeighborsRefusesAtOnce) {
    for (std::uint32_t live = 0; live < 64; ++live) {
        learn(host(live));
    }
    EXPECT_EQ(only<Withdraw>(cache.resolve(host(64), now)).at(0).key, host(64));
}

}  // namespace
}  // namespace isthmus::test::neighbor_cache_test
