#include <gmock/gmock.h>

#include "lib/multicast/group_listener.hpp"
#include "lib/multicast/listeners.hpp"
#include "lib/multicast/querier.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using Kind = GroupReport::Kind;
using State = Querier::State;
using Addresses = std::vector<IpAddress>;

const IpAddress group = ip("239.1.2.3");
const IpAddress first = ip("198.51.100.1");
const IpAddress second = ip("198.51.100.2");

IpAddress numbered(std::uint32_t base, std::size_t number) {
    return IpAddress::from_ipv4(static_cast<std::uint32_t>(base + number));
}

std::optional<std::vector<GroupReport>> parse_igmp(Bytes message, std::uint8_t hop_limit = 1) {
    const Buffer packet = build_ip({ip("192.0.2.2"), ip("224.0.0.22"), hop_limit}, IpProtocol::igmp, message);
    return parse_group_reports(*parse_ip(packet));
}

TEST(GroupScope, OnlyWhatIsWiderThanALinkIsRoutable) {
    for (const char* const text : {"224.0.1.0", "239.255.255.255", "ff03::1", "ff35::1", "ff0e::1"}) {
        EXPECT_TRUE(is_routable_group(ip(text))) << text;
    }
    for (const char* const text : {"224.0.0.255", "255.255.255.255", "192.0.2.1", "ff00::1", "ff01::1", "ff32::1"}) {
        EXPECT_FALSE(is_routable_group(ip(text))) << text;
    }
    EXPECT_TRUE(is_source_specific(ip("232.0.0.1")) && is_source_specific(ip("ff3e::8000:1")));
    EXPECT_FALSE(is_source_specific(ip("233.0.0.1")) || is_source_specific(ip("ff3e:40:2001:db8::1")));
}

TEST(GroupMessages, AReportSkipsAuxiliaryDataAndUnknownRecords) {
    const Buffer message =
        from_hex("22000000 00000003  05010001 ef010203 c6336401 deadbeef  07000000 ef010204  04000000 ef010205");
    const auto reports = parse_igmp(message).value();
    ASSERT_THAT(reports, SizeIs(2));
    EXPECT_EQ(std::tie(reports[0].group, reports[0].kind, reports[0].sources),
              std::tuple(group, Kind::allow, Addresses{first}));
    EXPECT_EQ(std::tie(reports[1].group, reports[1].kind), std::tuple(ip("239.1.2.5"), Kind::join));

    EXPECT_FALSE(parse_igmp(message, 2));
    for (std::size_t size = 8; size < message.size(); ++size) {
        EXPECT_FALSE(parse_igmp(Bytes{message}.first(size))) << size;
    }
    EXPECT_FALSE(parse_igmp(from_hex("16000000 c0000201")));
}

TEST(GroupMessages, QueriesComeBackAsBuiltAndRoundTimesUp) {
    for (const auto& [source, about] : {std::pair{"192.0.2.1", "239.1.2.3"}, std::pair{"fe80::1", "ff05::3"}}) {
        const GroupQuery sent{ip(about), 1500ms, false, {ip(source)}, true, 2, 129s};
        const Buffer packet = build_group_query(sent, ip(source));
        const GroupQuery query = parse_group_query(*parse_ip(packet)).value();
        EXPECT_EQ(parse_ip(packet)->destination, ip(about));
        EXPECT_EQ(std::tie(query.group, query.longest_delay, query.sources, query.spares_timers, query.robustness),
                  std::tie(sent.group, sent.longest_delay, sent.sources, sent.spares_timers, sent.robustness));
        EXPECT_EQ(query.interval, 136s);
    }
}

class QuerierTest : public testing::Test {
protected:
    QuerierTest() { querier.start(now); }

    void hear(const char* source, const GroupQuery& query = {.robustness = 2, .interval = 125s}) {
        querier.on_query(ip("192.0.2.5"), ip(source), query, now);
    }
    Duration wait_for_query() {
        const Instant before = std::exchange(now, querier.next_deadline().value());
        EXPECT_TRUE(querier.expire(now));
        return now - before;
    }

    Instant now;
    Querier querier;
};

TEST_F(QuerierTest, AsksMoreOftenAtFirst) {
    EXPECT_EQ(querier.expire(now)->longest_delay, 1s);
    EXPECT_EQ(wait_for_query(), 31250ms);
    EXPECT_EQ(wait_for_query(), 125s);
    EXPECT_EQ(querier.membership_time(), 260s);
}

TEST_F(QuerierTest, YieldsToALowerAddressForAsLongAsThatSays) {
    hear("192.0.2.4", {.robustness = 3, .interval = 200s});
    EXPECT_EQ(querier.state(), State::non_querier);
    EXPECT_EQ(querier.membership_time(), 610s);
    EXPECT_FALSE(querier.expire(now += 100s));
    hear("192.0.2.6");
    EXPECT_EQ(wait_for_query(), 505s);
    EXPECT_EQ(querier.state(), State::querier);
}

TEST_F(QuerierTest, AnswersAHigherAddressAtMostOnceASecond) {
    wait_for_query();
    now += 10s;
    hear("192.0.2.6");
    EXPECT_EQ(wait_for_query(), 0s);
    hear("192.0.2.6");
    EXPECT_EQ(wait_for_query(), 1s);
}

TEST_F(QuerierTest, AFarewellHandsOverAndDeposesNobody) {
    Querier leaving;
    leaving.start(now);
    const GroupQuery farewell = leaving.stop().value();
    EXPECT_FALSE(leaving.next_deadline());
    hear("192.0.2.4", farewell);
    EXPECT_EQ(querier.state(), State::querier);

    hear("192.0.2.3");
    hear("192.0.2.4", farewell);
    EXPECT_EQ(querier.state(), State::non_querier);
    hear("192.0.2.3", farewell);
    EXPECT_EQ(wait_for_query(), 0s);
}

class ListenersTest : public testing::Test {
protected:
    ListenersTest() { listeners.configure({}, 2); }

    bool report(Kind kind, const Addresses& sources = {}, const IpAddress& about = group) {
        return listeners.on_report({about, kind, false, sources}, {ip("192.0.2.2"), now, 260s, is_querier});
    }
    std::vector<GroupQuery> after(Duration time) { return listeners.expire(now += time); }
    Interest interest() const { return listeners.interest_in(group); }

    Instant now;
    bool is_querier = true;
    Listeners listeners;
};

TEST_F(ListenersTest, AGroupLastsWhileItIsReported) {
    report(Kind::join);
    EXPECT_THAT(listeners.take_changed(), ElementsAre(group));
    after(259s);
    report(Kind::current, {first});
    after(259s);
    EXPECT_TRUE(interest().takes(first));
    EXPECT_THAT(listeners.take_changed(), IsEmpty());
    after(1s);
    EXPECT_THAT(listeners.take_changed(), ElementsAre(group));
    EXPECT_TRUE(listeners.groups().empty() && !listeners.next_deadline());
}

TEST_F(ListenersTest, ALeaveIsQueriedTwiceUnlessSomeoneAnswers) {
    report(Kind::join);
    report(Kind::leave);
    EXPECT_THAT(after(0s), SizeIs(1));
    report(Kind::current);
    EXPECT_THAT(after(10s), IsEmpty());
    EXPECT_TRUE(interest().takes_all);

    report(Kind::leave);
    EXPECT_THAT(after(0s), SizeIs(1));
    report(Kind::leave);
    EXPECT_THAT(after(1s), SizeIs(1));
    EXPECT_TRUE(interest().takes_all);
    after(1s);
    EXPECT_TRUE(interest().is_empty());
}

TEST_F(ListenersTest, AFloodOfLeavesCausesAQueryASecond) {
    std::size_t queries = 0;
    for (int count = 0; count < 1000; ++count) {
        report(Kind::join);
        report(Kind::leave);
        queries += after(10ms).size();
    }
    EXPECT_EQ(queries, 10U);
}

TEST_F(ListenersTest, SourcesComeAndGoOneByOne) {
    report(Kind::allow, {second, first});
    EXPECT_EQ(interest().sources, (Addresses{first, second}));
    report(Kind::block, {first, ip("198.51.100.9")});
    EXPECT_EQ(after(0s).at(0).sources, Addresses{first});
    after(2s);
    EXPECT_EQ(interest().sources, Addresses{second});

    report(Kind::join);
    report(Kind::leave, {first});
    const auto queries = after(0s);
    ASSERT_THAT(queries, SizeIs(2));
    EXPECT_THAT(queries[0].sources, IsEmpty());
    EXPECT_EQ(queries[1].sources, Addresses{second});
    after(2s);
    EXPECT_EQ(interest(), (Interest{.sources = {first}}));
}

TEST_F(ListenersTest, ANonQuerierFollowsTheQuerierAndNotTheLeave) {
    is_querier = false;
    report(Kind::join);
    report(Kind::leave);
    listeners.on_query({.group = group, .longest_delay = 1s, .spares_timers = true}, now);
    EXPECT_THAT(after(10s), IsEmpty());
    EXPECT_TRUE(interest().takes_all);
    listeners.on_query({.group = group, .longest_delay = 1s}, now);
    after(2s);
    EXPECT_TRUE(interest().is_empty());
}

TEST_F(ListenersTest, WhatCannotBeForwardedTakesNoRoomAndTheRestIsCapped) {
    report(Kind::join, {}, ip("224.0.0.251"));
    report(Kind::join, {}, ip("232.1.1.1"));
    report(Kind::leave);
    report(Kind::block, {first});
    EXPECT_THAT(listeners.groups(), IsEmpty());

    Addresses many;
    while (many.size() <= Listeners::most_sources) {
        many.push_back(numbered(0x0a000001, many.size()));
    }
    EXPECT_FALSE(report(Kind::allow, many));
    EXPECT_THAT(interest().sources, SizeIs(Listeners::most_sources));
    EXPECT_TRUE(report(Kind::join, {}, ip("ff05::1")));
    EXPECT_FALSE(report(Kind::join, {}, ip("ff05::2")));
    EXPECT_TRUE(report(Kind::join));
}

class SourceReportsTest : public testing::Test {
protected:
    using Records = std::vector<std::pair<Kind, Addresses>>;

    Records after(Duration time) {
        Records records;
        for (const GroupReport& report : listener.expire(now += time)) {
            records.emplace_back(report.kind, report.sources);
        }
        return records;
    }

    GroupListener listener{1};
    Instant now;
};

TEST_F(SourceReportsTest, EachChangeIsSentTwiceAndAQueryGetsThemAll) {
    listener.join(group, first, now);
    EXPECT_EQ(after(0s), (Records{{Kind::allow, {first}}}));
    listener.join(group, second, now);
    EXPECT_EQ(after(0s), (Records{{Kind::allow, {first, second}}}));
    listener.on_query(Family::ipv4, {.longest_delay = 1s}, now);
    EXPECT_EQ(after(1s), (Records{{Kind::allow, {second}}, {Kind::current_sources, {first, second}}}));

    listener.leave(group, first, now);
    listener.leave(group, second, now);
    for (const Duration time : {0s, 1s}) {
        EXPECT_EQ(after(time), (Records{{Kind::block, {first, second}}}));
    }
    EXPECT_FALSE(listener.next_deadline());
}

TEST_F(SourceReportsTest, TakingEverySourceHidesThemUntilThatEnds) {
    listener.join(group, now);
    listener.join(group, first, now);
    EXPECT_EQ(after(0s), (Records{{Kind::join, {}}}));
    after(1s);
    listener.leave(group, now);
    EXPECT_EQ(after(0s), (Records{{Kind::leave, {first}}}));
    after(1s);
    listener.on_query(Family::ipv4, {.legacy = true}, now);
    EXPECT_EQ(after(0s), (Records{{Kind::current, {}}}));
}

TEST_F(SourceReportsTest, AFloodOfQueriesIsNotMultipliedByTheGroups) {
    for (std::size_t number = 0; number < 1000; ++number) {
        listener.join(numbered(0xef000000, number), now);
    }
    after(0s);
    after(1s);
    std::size_t reports = 0;
    for (int count = 0; count < 2000; ++count) {
        listener.on_query(Family::ipv4, {}, now);
        reports += after(500us).size();
    }
    EXPECT_LT(reports, 10'000U);
}

}  // namespace
}  // namespace isthmus::test
