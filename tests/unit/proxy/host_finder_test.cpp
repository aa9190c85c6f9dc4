#include "lib/proxy/host_finder.hpp"

#include <gmock/gmock.h>

#include <algorithm>

namespace isthmus {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr InterfaceId lan{1};
constexpr InterfaceId fabric{2};
constexpr InterfaceId closed{3};

HostKey host(std::uint32_t number) {
    return {0, IpAddress::from_ipv4(0x0a000000 + number)};
}

HostFinder::Need request_from(std::uint32_t number, InterfaceId side, InterfaceId beyond) {
    const NeighborKey key{side, host(number).address};
    return {.sides = {beyond}, .sender = key, .asker = HostFinder::Asker{.key = key}};
}

std::vector<std::string> names_of(const HostFinder::Actions& actions) {
    constexpr std::array kinds{"ask", "found", "answer", "announce", "ended"};
    std::vector<std::string> names;
    for (const HostFinder::Action& action : actions) {
        const auto* const ask = std::get_if<HostFinder::Ask>(&action);
        names.emplace_back(ask != nullptr && ask->is_direct ? "ask directly" : kinds.at(action.index()));
    }
    return names;
}

struct HostFinderTest : testing::Test {
    std::vector<std::string> seek(const HostFinder::Need& need) {
        return names_of(finder.seek(target, need, now).value());
    }
    std::vector<std::string> answer(InterfaceId side) { return names_of(finder.on_answer(target, side, false, now)); }
    void find_on(InterfaceId side) {
        seek({.sides = {side}});
        answer(side);
    }

    HostFinder finder;
    Instant now;
    HostKey target = host(1);
    HostFinder::Need from_lan = request_from(2, lan, fabric);
};

TEST_F(HostFinderTest, AnswersEveryAskerOnceTheHostHas) {
    EXPECT_THAT(seek(from_lan), ElementsAre("ask"));
    EXPECT_THAT(seek(from_lan), IsEmpty());
    EXPECT_THAT(seek(request_from(3, lan, fabric)), IsEmpty());
    EXPECT_THAT(answer(fabric), ElementsAre("found", "ended", "answer", "answer"));
    EXPECT_EQ(finder.next_deadline(), std::nullopt);
}

TEST_F(HostFinderTest, BelievesOnlyAnswersThatItAskedFor) {
    EXPECT_THAT(answer(fabric), IsEmpty());
    seek(from_lan);
    EXPECT_THAT(answer(lan), IsEmpty());
    now += 3s;
    EXPECT_THAT(names_of(finder.expire(now)), ElementsAre("ended"));
    EXPECT_THAT(answer(fabric), IsEmpty());
    EXPECT_THAT(finder.hosts(), IsEmpty());
}

TEST_F(HostFinderTest, AnswersNobodyForTheirOwnSideOrAClosedOne) {
    for (const InterfaceId side : {lan, closed}) {
        finder.forget(target);
        seek(from_lan);
        seek({.sides = {lan, fabric, closed}});
        EXPECT_THAT(answer(side), ElementsAre("found", "ended"));
        EXPECT_THAT(seek(from_lan), IsEmpty());
    }
}

TEST_F(HostFinderTest, TrustsAnAnswerBrieflyAndThenAsksDirectlyFirst) {
    find_on(fabric);
    now += 999ms;
    EXPECT_THAT(seek(from_lan), ElementsAre("answer"));
    now += 1ms;
    EXPECT_THAT(seek(from_lan), ElementsAre("ask directly"));
    now += 1s;
    EXPECT_THAT(seek(from_lan), ElementsAre("ask"));
    EXPECT_THAT(answer(fabric), ElementsAre("ended", "answer"));
}

TEST_F(HostFinderTest, FollowsAHostAndAnnouncesIt) {
    find_on(fabric);
    EXPECT_THAT(seek({.sides = {lan}, .doubts = true}), ElementsAre("ask"));
    EXPECT_THAT(answer(lan), ElementsAre("found", "ended", "announce"));
    EXPECT_EQ(std::pair(finder.host_count(lan), finder.host_count(fabric)), std::pair(1UL, 0UL));
}

TEST_F(HostFinderTest, PinnedHostMustAnswerAndNeverMoves) {
    finder.pin(target, fabric);
    EXPECT_THAT(seek({.sides = {lan}, .doubts = true}), IsEmpty());
    EXPECT_THAT(seek(from_lan), ElementsAre("ask directly"));
    EXPECT_THAT(answer(lan), IsEmpty());
    EXPECT_THAT(answer(fabric), ElementsAre("ended", "answer"));
}

TEST_F(HostFinderTest, KeepsTheLatestAskers) {
    for (std::uint32_t number = 0; number < 2 * HostFinder::most_askers; ++number) {
        seek(request_from(100 + number, lan, fabric));
    }
    EXPECT_EQ(std::ranges::count(answer(fabric), "answer"), HostFinder::most_askers);
}

TEST_F(HostFinderTest, ScansLeaveRoomForOthersAndKnownHostsNeedNone) {
    find_on(fabric);
    now += 1s;
    std::uint32_t next = 1000;
    while (finder.seek(host(++next), from_lan, now)) {
    }
    EXPECT_EQ(finder.search_count(), HostFinder::most_searches_for_scans);
    EXPECT_FALSE(finder.seek(host(next), {.sides = {fabric}, .is_from_scan = true}, now));
    while (finder.seek(host(next), request_from(next, lan, fabric), now)) {
        ++next;
    }
    EXPECT_EQ(finder.search_count(), HostFinder::most_searches);
    EXPECT_THAT(seek(from_lan), ElementsAre("ask directly"));

    while (!finder.expire(now + 3s).empty()) {
    }
    EXPECT_EQ(finder.search_count(), 0);
    EXPECT_TRUE(finder.seek(host(next), from_lan, now + 3s));
}

}  // namespace
}  // namespace isthmus
