#include "lib/vrrp/election.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace isthmus::vrrp {
namespace {

using namespace std::chrono_literals;
using State = Election::State;
using enum Election::Stance;

constexpr Instant start{1h};
constexpr Election::Settings usual{.priority = 128, .interval = 100ms};  // so the skew is 50 ms

IpAddress ipv4(std::uint32_t station) {
    return IpAddress::from_ipv4(0xc0000200 + station);
}

IpAddress ipv6(std::uint8_t station) {
    return {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, station}};
}

/// Station 5.
struct Router : Election {
    explicit Router(const Settings& settings = usual) : Election(settings) { set_stance(candidate, now); }

    Actions hear(std::uint8_t priority, const IpAddress& from = ipv4(9), Duration interval = 100ms) {
        return Election::hear({from, 51, priority, interval}, from.is_ipv4() ? ipv4(5) : ipv6(5), now);
    }
    Duration left() const { return next_deadline().value() - now; }
    Actions wait() {
        now = next_deadline().value();
        return expire(now);
    }

    Instant now = start;
};

Router master() {
    Router router;
    router.wait();
    return router;
}

TEST(Election, BackupTakesOverAfterThreeOfTheMastersIntervalsAndASkew) {
    Router router;
    EXPECT_EQ(router.left(), 350ms);
    router.hear(200, ipv4(9), 1s);
    EXPECT_EQ(router.left(), 3500ms);
    EXPECT_FALSE(router.expire(router.now + 3499ms).advertise);
    EXPECT_EQ(router.other_master(router.now)->address, ipv4(9));
    EXPECT_EQ(router.wait().advertise, 128);
    EXPECT_EQ(router.left(), 100ms);
    EXPECT_FALSE(router.other_master(router.now));
}

TEST(Election, ResignationsLeaveOnlyTheSkewHoweverManyCome) {
    Router router;
    router.hear(resignation);
    EXPECT_EQ(router.left(), 50ms);
    router.now += 20ms;
    router.hear(resignation, ipv6(9));
    EXPECT_EQ(router.left(), 30ms);
}

TEST(Election, PreemptsUnlessToldNotToOrToWait) {
    const auto waits_after = [](Election::Settings settings, Duration time) {
        Router router{settings};
        router.now += time;
        router.hear(1);
        return router.left() == 350ms;
    };
    EXPECT_FALSE(waits_after(usual, 10ms));
    EXPECT_TRUE(waits_after({128, 100ms, false}, 10ms));
    EXPECT_TRUE(waits_after({128, 100ms, true, 200ms}, 199ms));
    EXPECT_FALSE(waits_after({128, 100ms, true, 200ms}, 200ms));
}

TEST(Election, MasterYieldsToAHigherPriorityAndOnATieToAHigherAddress) {
    const auto state_after = [](std::uint8_t priority, const IpAddress& from) {
        Router router = master();
        router.hear(priority, from);
        return router.state();
    };
    EXPECT_EQ(state_after(129, ipv4(1)), State::backup);
    EXPECT_EQ(state_after(128, ipv4(6)), State::backup);
    EXPECT_EQ(state_after(128, ipv6(6)), State::backup);
    EXPECT_EQ(state_after(128, ipv4(4)), State::master);
    EXPECT_EQ(state_after(127, ipv4(9)), State::master);
}

TEST(Election, Ipv4DecidesATieForBothVersions) {
    Router router = master();
    router.hear(128, ipv4(4));
    router.hear(128, ipv6(6));
    EXPECT_EQ(router.state(), State::master);
}

TEST(Election, MasterAnswersARivalAtOnceButNoFloodInKind) {
    Router router = master();
    int advertisements = 0;
    int announcements = 0;
    for (const Instant end = router.now + 1s; router.now < end; router.now += 100us) {
        const Election::Actions actions = router.hear(1);
        advertisements += actions.advertise ? 1 : 0;
        announcements += actions.announce_again ? 1 : 0;
    }
    EXPECT_EQ(advertisements, 100);
    EXPECT_EQ(announcements, 1);
    EXPECT_EQ(router.hear(resignation).advertise, 128);
}

TEST(Election, UnfitMasterLetsGoAtOnceAndComesBackAsABackup) {
    Router router = master();
    EXPECT_EQ(router.set_stance(unfit, router.now).advertise, resignation);
    EXPECT_FALSE(router.holds_addresses() || router.next_deadline() || router.expire(router.now + 1h).advertise);
    router.set_stance(candidate, router.now);
    EXPECT_EQ(router.state(), State::backup);
}

TEST(Election, UnwillingMasterHoldsOnUntilAnotherIsHeard) {
    Router router = master();
    EXPECT_EQ(router.set_stance(unwilling, router.now).advertise, resignation);
    EXPECT_FALSE(router.set_stance(unwilling, router.now).advertise || router.hear(resignation).advertise);
    EXPECT_TRUE(router.holds_addresses());
    EXPECT_EQ(Router{router}.set_stance(candidate, router.now).advertise, 128);
    router.hear(1);
    EXPECT_EQ(router.state(), State::absent);
}

TEST(Election, BackupThatWasHeldUpListensOnceMore) {
    Router router;
    router.now += 1s;
    EXPECT_FALSE(router.expire(router.now).advertise);
    EXPECT_TRUE(router.expire(router.now + 1s).advertise);
}

TEST(Election, MasterTellsOfNewSettingsAtOnce) {
    Router router = master();
    EXPECT_FALSE(router.configure(usual, router.now).advertise);
    EXPECT_EQ(router.configure({7, 10s}, router.now).advertise, 7);
    EXPECT_EQ(router.left(), 10s);
}

/// Three routers on a link. Their addresses compare one way in IPv4 and the other in IPv6.
class Link {
public:
    explicit Link(unsigned seed) : random_(seed) {
        while (routers_.size() < stances_.size()) {
            routers_.emplace_back(
                Election::Settings{static_cast<std::uint8_t>(100 + 50 * pick(2)), 100ms, pick(2) == 0});
        }
    }

    void run(Duration time, bool is_stormy) {
        for (const Instant end = now_ + time; now_ < end; now_ += 10ms) {
            for (unsigned index = 0; index < routers_.size(); ++index) {
                if (is_stormy && pick(50) == 0) {
                    stances_.at(index) = static_cast<Election::Stance>(pick(3));
                }
                send(index, routers_[index].set_stance(stances_.at(index), now_));
                send(index, routers_[index].expire(now_));
            }
            for (const auto& [from, priority] : std::exchange(in_flight_, {})) {
                deliver(from, priority, is_stormy);
            }
        }
    }

    bool has_candidate() const { return std::ranges::count(stances_, candidate) != 0; }
    std::size_t holders() const { return std::ranges::count_if(routers_, &Election::holds_addresses); }

private:
    unsigned pick(unsigned count) { return random_() % count; }

    void send(unsigned from, const Election::Actions& actions) {
        if (actions.advertise) {
            in_flight_.emplace_back(from, *actions.advertise);
        }
    }

    void deliver(unsigned from, std::uint8_t priority, bool is_lossy) {
        for (unsigned to = 0; to < routers_.size(); ++to) {
            for (const auto& [source, own] : {std::pair{ipv4(from), ipv4(to)}, {ipv6(9 - from), ipv6(9 - to)}}) {
                if (to != from && (!is_lossy || pick(4) == 0)) {
                    send(to, routers_[to].hear({source, 51, priority, 100ms}, own, now_));
                }
            }
        }
    }

    std::mt19937 random_;
    Instant now_ = start;
    std::array<Election::Stance, 3> stances_{candidate, candidate, candidate};
    std::vector<Election> routers_;
    std::vector<std::pair<unsigned, std::uint8_t>> in_flight_;
};

TEST(Election, OneMasterRemainsAfterAnyStorm) {
    for (unsigned seed = 0; seed < 300; ++seed) {
        Link link{seed};
        link.run(2s, true);
        link.run(1s, false);
        for (int step = 0; step < 50 && link.has_candidate(); ++step) {
            link.run(10ms, false);
            ASSERT_EQ(link.holders(), 1U) << "seed " << seed;
        }
    }
}

}  // namespace
}  // namespace isthmus::vrrp
