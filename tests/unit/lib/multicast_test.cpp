// Fabric memberships, and IGMP and MLD.
#include "lib/ipoib/memberships.hpp"
#include "lib/multicast/group_listener.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::multicast_test {
namespace {

using namespace std::chrono_literals;
using M = Memberships;
using Kind = GroupReport::Kind;
using testing::IsEmpty;
using testing::SizeIs;

class MembershipsTest : public testing::Test {
protected:
    M::Actions wait(Duration time, bool used) {
        return groups.expire(now += time, [&](const Gid&) { return used; });
    }

    static constexpr Duration idle_time = 60s;
    Memberships groups{{idle_time}};
    Instant now;
    const Gid mgid = gid("ff12:601b:ffff::1");
    const GroupRecord record{.destination = {.gid = mgid}, .mtu = 2048};
};

TEST_F(MembershipsTest, SendingJoinsOnceAndDoesNotReceive) {
    EXPECT_EQ(only<M::Join>(groups.send(mgid, now)).at(0).state, JoinState::send_only_full_member);
    EXPECT_THAT(groups.send(mgid, now), IsEmpty());
    const auto actions = groups.joined(mgid, record, now);
    EXPECT_THAT(only<M::Publish>(actions), SizeIs(1));
    EXPECT_THAT(only<M::Attach>(actions), IsEmpty());
    EXPECT_THAT(groups.joined(mgid, record, now), IsEmpty());
}

TEST_F(MembershipsTest, ASubscriptionDuringThatJoinEndsInReceiving) {
    groups.send(mgid, now);
    EXPECT_THAT(groups.subscribe(mgid, now), IsEmpty());
    EXPECT_EQ(only<M::Join>(groups.joined(mgid, record, now)).at(0).state, JoinState::full_member);
    EXPECT_THAT(only<M::Attach>(groups.joined(mgid, record, now)), SizeIs(1));
    EXPECT_THAT(groups.groups(), SizeIs(1));
}

TEST_F(MembershipsTest, AGroupIsLeftOnlyWhenIdleAndDrained) {
    groups.subscribe(mgid, now);
    groups.joined(mgid, record, now);
    EXPECT_THAT(groups.unsubscribe(mgid, now), testing::ElementsAre(testing::VariantWith<M::Detach>(testing::_)));
    EXPECT_THAT(wait(idle_time, true), IsEmpty());
    EXPECT_THAT(wait(idle_time, false), testing::ElementsAre(testing::VariantWith<M::Withdraw>(testing::_)));
    EXPECT_EQ(only<M::Leave>(groups.drained(mgid, now)).at(0).state, JoinState::full_member);
    EXPECT_THAT(groups.left(mgid, now), IsEmpty());
    EXPECT_THAT(groups.groups(), IsEmpty());
}

TEST_F(MembershipsTest, SendingDuringALeaveJoinsAgainAfterIt) {
    groups.send(mgid, now);
    groups.joined(mgid, record, now);
    wait(idle_time, false);
    EXPECT_THAT(only<M::Leave>(groups.drained(mgid, now)), SizeIs(1));
    EXPECT_THAT(groups.send(mgid, now), IsEmpty());
    EXPECT_THAT(only<M::Join>(groups.left(mgid, now)), SizeIs(1));
}

TEST_F(MembershipsTest, AFailedJoinIsRetriedForASubscriberAndNotForASender) {
    groups.send(mgid, now);
    EXPECT_THAT(only<M::Refuse>(groups.refused(mgid, now)), SizeIs(1));
    EXPECT_THAT(only<M::Refuse>(groups.send(mgid, now)), SizeIs(1));
    EXPECT_THAT(wait(1s, false), IsEmpty());
    EXPECT_THAT(wait(4s, false), IsEmpty());
    EXPECT_THAT(groups.groups(), IsEmpty());

    groups.subscribe(mgid, now);
    groups.refused(mgid, now);
    EXPECT_THAT(only<M::Join>(wait(1s, false)), SizeIs(1));
}

TEST_F(MembershipsTest, SteadyPacketsToARefusedGroupCauseEverFewerJoins) {
    std::size_t joins = 0;
    for (int packet = 0; packet < 200; ++packet) {
        for (const M::Actions& actions : {wait(300ms, false), groups.send(mgid, now)}) {
            joins += only<M::Join>(actions).size();
        }
        groups.refused(mgid, now);
    }
    EXPECT_THAT(joins, testing::AllOf(testing::Gt(10U), testing::Lt(35U)));
}

class GroupListenerTest : public testing::Test {
protected:
    std::vector<Kind> reports_after(Duration time) {
        last = listener.expire(now += time);
        std::vector<Kind> kinds;
        std::ranges::transform(last, std::back_inserter(kinds), &GroupReport::kind);
        return kinds;
    }

    GroupListener listener{1};
    Instant now;
    std::vector<GroupReport> last;
    const IpAddress group = ip("239.192.0.1");
};

TEST_F(GroupListenerTest, ReportsEachChangeTwiceAndCountsUsers) {
    listener.join(group, now);
    listener.join(group, now);
    listener.join(ip("ff02::1"), now);
    EXPECT_EQ(reports_after(0s), std::vector{Kind::join});
    EXPECT_EQ(reports_after(1s), std::vector{Kind::join});
    listener.leave(group, now);
    EXPECT_THAT(reports_after(1h), IsEmpty());
    listener.leave(group, now);
    EXPECT_EQ(reports_after(0s), std::vector{Kind::leave});
    EXPECT_EQ(reports_after(1s), std::vector{Kind::leave});
    EXPECT_FALSE(listener.next_deadline());
}

TEST_F(GroupListenerTest, AnswersQueriesInTheQueriersVersion) {
    listener.join(group, now);
    reports_after(0s);
    reports_after(1s);
    listener.on_query(Family::ipv6, {.longest_delay = 1s}, now);
    listener.on_query(Family::ipv4, {.group = ip("239.0.0.9"), .longest_delay = 1s}, now);
    EXPECT_THAT(reports_after(1s), IsEmpty());

    listener.on_query(Family::ipv4, {.longest_delay = 10s, .legacy = true}, now);
    ASSERT_EQ(reports_after(10s), std::vector{Kind::current});
    EXPECT_EQ(destination_of(last[0]), group);

    listener.on_query(Family::ipv4, {.longest_delay = 10s}, now += 1h);
    ASSERT_EQ(reports_after(10s), std::vector{Kind::current});
    EXPECT_EQ(destination_of(last[0]), ip("224.0.0.22"));
}

TEST(GroupQuery, ALongDelayIsFloatingPoint) {
    const Buffer bytes =
        build_ip({ip("192.0.2.1"), ip("224.0.0.1"), 1}, IpProtocol::igmp, from_hex("11ff0000 00000000 027d0000"));
    EXPECT_EQ(parse_group_query(*parse_ip(bytes))->longest_delay, 3174400ms);  // RFC 3376 section 4.1.1
}

}  // namespace
}  // namespace isthmus::test::multicast_test
