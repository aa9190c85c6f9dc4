// One connection manager against a script.
#include "lib/cm/machine.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::cm_machine_test {
namespace {

using namespace cm;
using namespace std::chrono_literals;
using M = Machine;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

Source source_at(std::uint16_t lid) {
    return {{.lid = {lid}}, default_pkey};
}

template <class Body>
std::vector<Body> sent(const M::Actions& actions) {
    std::vector<Message::Body> bodies;
    for (const M::Send& send : only<M::Send>(actions)) {
        bodies.push_back(parse(send.mad).value().body);
    }
    for (const M::Answer& answer : only<M::Answer>(actions)) {
        bodies.push_back(parse(answer.mad).value().body);
    }
    return only<Body>(bodies);
}

class CmMachine : public testing::Test {
protected:
    static constexpr Guid their_guid{2};
    static constexpr Qpn own_qpn{50};

    static Message request(Id id, std::uint32_t qpn) {
        Request body = make_request({their_guid, {qpn}}, 1024);
        body.pkey = default_pkey;
        return {id, id, 0, body};
    }
    M::Actions hear(const Message& message, const Source& from = source_at(1)) {
        return machine.receive(from, message, now);
    }
    /// Zero if it was not offered.
    Id accept(const Message& asked, std::uint16_t lid = 1) {
        return only<M::Requested>(hear(asked, source_at(lid))).empty()
                   ? 0
                   : machine.accept({.lid = {lid}}, asked, {.qpn = own_qpn}, now).id;
    }
    Id establish(Id theirs, std::uint32_t qpn) {
        const Id id = accept(request(theirs, qpn));
        EXPECT_THAT(only<M::Established>(hear({0, theirs, id, Ready{}})), SizeIs(1));
        return id;
    }
    M::Opened connect(std::uint16_t lid = 1) {
        return machine.connect({.lid = {lid}}, {.qpn = own_qpn, .pkey = default_pkey}, now);
    }
    M::Actions wait(Duration time) {
        M::Actions all;
        const Instant end = now + time;
        while (machine.next_deadline() && *machine.next_deadline() <= end) {
            now = std::max(now, *machine.next_deadline());
            std::ranges::move(machine.advance(now), std::back_inserter(all));
        }
        now = end;
        return all;
    }

    M machine{Guid{1}, 1};
    Instant now{1h};
};

TEST_F(CmMachine, AnUnansweredRequestIsRepeatedAndThenWithdrawn) {
    EXPECT_THAT(sent<Request>(connect().actions), SizeIs(1));
    const M::Actions later = wait(5s);
    EXPECT_THAT(sent<Request>(later), SizeIs(15));
    const Reject withdrawal = sent<Reject>(later).at(0);
    EXPECT_EQ(std::pair(withdrawal.reason, withdrawal.guid), std::pair(Reason::timeout, Guid{1}));
    EXPECT_TRUE(only<M::Closed>(later).at(0).how.error().unanswered);
    EXPECT_TRUE(machine.is_empty());
}

TEST_F(CmMachine, OnlyTheFirstMraBuysTime) {
    const Message receipt{0, 7, connect().id, Receipt{Subject::request, 31}};
    hear(receipt);
    EXPECT_THAT(wait(19s), IsEmpty());
    hear(receipt);
    EXPECT_THAT(only<M::Closed>(wait(7s)), SizeIs(1));
}

TEST_F(CmMachine, ARefusalIsToldInWords) {
    const M::Actions actions = hear({0, 0, connect().id, Reject{Subject::request, Reason::no_listener}});
    EXPECT_THAT(only<M::Closed>(actions).at(0).how.error().message, HasSubstr("nothing listens"));
    EXPECT_TRUE(machine.is_empty());
}

TEST_F(CmMachine, ARepeatedReplyGetsTheRtuAgainAndAnotherOneIsRejected) {
    const Id id = connect().id;
    const Reply reply{their_guid, {9}};
    ASSERT_THAT(only<M::Replied>(hear({0, 7, id, reply})), SizeIs(1));
    EXPECT_THAT(sent<Ready>(machine.confirm(id, now)), SizeIs(1));
    EXPECT_THAT(sent<Ready>(hear({0, 7, id, reply})), SizeIs(1));
    EXPECT_EQ(sent<Reject>(hear({0, 8, id, reply})).at(0).reason, Reason::unknown_id);
    EXPECT_FALSE(machine.next_deadline());
}

TEST_F(CmMachine, DataStandsInForTheRtu) {
    const Id id = accept(request(7, 9));
    EXPECT_THAT(only<M::Established>(machine.on_data(id, now)), SizeIs(1));
    EXPECT_THAT(hear({0, 7, id, Ready{}}), IsEmpty());
    EXPECT_THAT(wait(1min), IsEmpty());
}

TEST_F(CmMachine, ARequestIsWithdrawnByItsSendersNameAlone) {
    accept(request(7, 9));
    EXPECT_THAT(only<M::Closed>(hear({0, 7, 0, Reject{Subject::other, Reason::timeout, their_guid}})), SizeIs(1));
}

TEST_F(CmMachine, AQueuePairThatIsOfferedAgainEndsItsOldConnection) {
    for (const bool in_a_reply : {false, true}) {
        const Id old = establish(in_a_reply ? 5 : 6, 9);
        const M::Actions actions =
            hear(in_a_reply ? Message{0, 8, connect().id, Reply{their_guid, {9}}} : request(8, 9));
        EXPECT_EQ(sent<Reject>(actions).at(0).reason, Reason::stale);
        EXPECT_EQ(sent<DisconnectRequest>(actions).at(0).recipient_qpn, Qpn{9});
        EXPECT_EQ(only<M::Closed>(actions).at(0).id, old);
    }
    EXPECT_NE(accept(request(10, 9)), 0U);
}

TEST_F(CmMachine, NobodyElseCanEndAConnection) {
    const Id id = establish(7, 9);
    const Source other_entry{{.entry = {1}, .lid = {1}}, default_pkey};
    const Source other_partition{source_at(1).peer, Pkey{0x8001}};
    for (const Source& stranger : {source_at(2), other_entry, other_partition}) {
        for (const Message& message :
             {Message{0, 7, id, DisconnectRequest{own_qpn}}, Message{0, 7, id, Reject{.reason = Reason::consumer}},
              Message{0, 7, 0, Reject{Subject::other, Reason::timeout, their_guid}}, request(8, 9)}) {
            EXPECT_THAT(only<M::Closed>(hear(message, stranger)), IsEmpty());
        }
    }
    EXPECT_THAT(sent<DisconnectReply>(hear({0, 7, id, DisconnectRequest{Qpn{51}}})), IsEmpty());
    EXPECT_TRUE(only<M::Closed>(hear({0, 7, id, DisconnectRequest{own_qpn}})).at(0).how);
}

TEST_F(CmMachine, InTimeWaitALateRequestOpensNothing) {
    hear({0, 7, establish(7, 9), DisconnectRequest{own_qpn}});
    EXPECT_EQ(sent<Reject>(hear(request(7, 9))).at(0).reason, Reason::stale);
    wait(M::time_wait);
    EXPECT_TRUE(machine.is_empty());
}

TEST_F(CmMachine, HalfOpenConnectionsAreBoundedAndLeaveRoomForOthers) {
    const auto flood = [&](std::uint16_t lid) {
        std::size_t accepted = 0;
        for (Id id = 2; id < 80; ++id) {
            accepted += accept(request(id, id), lid) != 0 ? 1 : 0;
        }
        return accepted;
    };
    std::size_t total = flood(1);
    EXPECT_EQ(total, M::half_open_quota.each);
    EXPECT_EQ(only<M::Dropped>(hear(request(99, 99))).at(0).reason, Drop::cm_overloaded);
    for (std::uint16_t lid = 2; lid < 20; ++lid) {
        const std::size_t accepted = flood(lid);
        EXPECT_GT(accepted, 0U);
        total += accepted;
    }
    for (std::uint16_t lid = 20; lid < 400; ++lid) {
        total += accept(request(2, 2), lid) != 0 ? 1 : 0;
    }
    EXPECT_EQ(total, M::half_open_quota.total);
    EXPECT_THAT(only<M::Closed>(wait(10s)), SizeIs(total));
    EXPECT_TRUE(machine.is_empty());
}

TEST_F(CmMachine, APeerThatIgnoresItsDisconnectionsIsRefused) {
    Id theirs = 2;
    for (; theirs < 2 + M::disconnecting_quota.each; ++theirs) {
        machine.abandon(establish(theirs, theirs), now);
    }
    EXPECT_EQ(sent<Reject>(hear(request(theirs, theirs))).at(0).reason, Reason::no_resources);
    EXPECT_NE(accept(request(2, 2), 2), 0U);
    wait(20s);
    EXPECT_TRUE(machine.is_empty());
}

TEST_F(CmMachine, AnswersToAStrangerAreLimitedAndToAnotherGoOn) {
    const Message unknown{0, 7, 8, DisconnectRequest{own_qpn}};
    std::size_t answers = 0;
    for (int count = 0; count < 2000; ++count) {
        answers += only<M::Answer>(hear(unknown)).size();
    }
    EXPECT_EQ(answers, 256U);
    EXPECT_THAT(sent<DisconnectReply>(hear(unknown, source_at(2))), SizeIs(1));
    EXPECT_TRUE(machine.is_empty());
}

TEST_F(CmMachine, ASilentPeerDelaysNoOtherAndAllItsRequestsFailInTime) {
    for (int count = 0; count < 200; ++count) {
        connect(1);
    }
    EXPECT_THAT(wait(100ms), IsEmpty());
    EXPECT_THAT(sent<Request>(connect(2).actions), SizeIs(1));
    EXPECT_THAT(only<M::Closed>(wait(9s)), SizeIs(201));
    EXPECT_TRUE(machine.is_empty());
}

TEST_F(CmMachine, ConnectionsWhoseWayIsGoneEndInSilence) {
    const Id lost = establish(7, 9);
    const Id kept = connect(2).id;
    const M::Actions actions =
        machine.cut_off([](const AddressVector& to, Pkey) { return to.lid == Lid{1}; }, Error{"gone"}, now);
    ASSERT_THAT(actions, SizeIs(1));
    EXPECT_EQ(only<M::Closed>(actions).at(0).id, lost);
    EXPECT_THAT(sent<Reject>(machine.abandon(kept, now)), SizeIs(1));
    EXPECT_TRUE(machine.is_empty());
}

}  // namespace
}  // namespace isthmus::test::cm_machine_test
