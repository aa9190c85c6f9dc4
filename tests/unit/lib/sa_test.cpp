// The SA client's messages, held to OpenSM's own, and its transactions.
#include <fstream>
#include <set>

#include "lib/ipoib/mgid.hpp"
#include "lib/sa/diagnosis.hpp"
#include "lib/sa/transactions.hpp"
#include "tests/unit/lib/captures.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::sa_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using T = sa::Transactions;

/// Requests that OpenSM was sent, and its answers.
class OpenSm : public testing::Test {
protected:
    void SetUp() override {
        std::ifstream file{public_capture("opensm-mads.txt")};
        if (!file) {
            GTEST_SKIP() << "opensm-mads.txt is absent; set ISTHMUS_CAPTURES to the folder of public captures";
        }
        for (std::string line; std::getline(file, line);) {
            if (const std::size_t space = line.find(' '); !line.starts_with('#')) {
                mads[line.substr(0, space)] = load<Mad>(from_hex(line.substr(space + 1)).data());
            }
        }
    }

    void expect_request(const std::string& name, Mad ours) const {
        const Mad& theirs = mads.at(name + ".req");
        ours.transaction = theirs.transaction;
        EXPECT_THAT(bytes_of(ours), testing::ElementsAreArray(bytes_of(theirs))) << name;
    }
    const Mad& answer(const std::string& name) const { return mads.at(name + ".resp"); }

    std::map<std::string, Mad> mads;
    const Gid port = gid("fe80::10:3");
    const Gid peer = gid("fe80::10:5");
    const MemberRequest broadcast{{}, broadcast_mgid(default_pkey), default_pkey, JoinState::full_member};
};

TEST_F(OpenSm, OurRequestsAreThoseThatItAccepted) {
    expect_request("sa_classportinfo", sa::ask_capabilities());
    expect_request("path_get", sa::ask_path(port, {{}, peer, Pkey{0x7fff}}, std::nullopt));
    expect_request("mc_get_broadcast", sa::ask_group(broadcast.mgid));
    expect_request("join_broadcast", sa::join(port, broadcast, std::nullopt));
    const MemberRequest all_hosts{{}, mgid_for(ip("224.0.0.1"), default_pkey), default_pkey, JoinState::full_member};
    expect_request("join_create", sa::join(port, all_hosts, sa::group_in(answer("join_broadcast"), {})));
    expect_request("leave_last_member", sa::leave(port, all_hosts));
}

TEST_F(OpenSm, TheLinksParametersComeFromItsAnswers) {
    const GroupRecord blue = sa::group_in(answer("join_blue_full"), {});
    EXPECT_EQ(std::tuple(blue.qkey, blue.mtu, blue.destination.lid, blue.destination.rate.gigabits()),
              std::tuple(Qkey{0x1234}, 1024, Lid{0xc001}, 2.5));
    const PathRecord path = sa::path_in(answer("path_get"), {});
    EXPECT_EQ(path, (PathRecord{{.gid = peer, .lid = {4}, .rate = {3}}, 2048}));
    EXPECT_TRUE(sa::supports_send_only_joins(answer("sa_classportinfo")));
    EXPECT_FALSE(sa::supports_send_only_joins(sa::ask_capabilities()));
}

TEST_F(OpenSm, EachAnswerFitsItsRequestAndNoReportIsTakenForOne) {
    std::size_t pairs = 0;
    for (const auto& [name, request] : mads) {
        const bool is_ours =
            !name.starts_with("smp") && !name.starts_with("inform") && name.find("gettable") == std::string::npos;
        if (name.ends_with(".req") && is_ours) {
            const Mad& reply = answer(name.substr(0, name.size() - 4));
            EXPECT_TRUE(sa::is_answer(reply) && sa::answers(reply, request)) << name;
            EXPECT_EQ(sa::status_of(reply) != sa::Status::good, name.starts_with("err")) << name;
            ++pairs;
        }
    }
    EXPECT_GT(pairs, 40U);
    EXPECT_FALSE(sa::answers(answer("join_create"), mads.at("join_broadcast.req")));
    EXPECT_FALSE(sa::answers(answer("path_blue_limited_to_full"), mads.at("path_get.req")));
    EXPECT_FALSE(sa::is_answer(mads.at("report_trap66")));
    EXPECT_FALSE(sa::is_answer(answer("smp_portinfo")));
}

TEST_F(OpenSm, ItsRefusalsAreExplained) {
    const auto cause = [&](const std::string& refusal, const std::string& group, const PortInfo& info) {
        return sa::explain_broadcast_join(sa::status_of(answer(refusal)), broadcast, answer(group), info).message;
    };
    EXPECT_THAT(cause("err_missing_broadcast", "err_mc_get_deleted", {}),
                HasSubstr("no broadcast group ff12:401b:ffff::ffff:ffff"));
    EXPECT_THAT(cause("err_join_big_mtu", "mc_get_broadcast", {.mtu = 1024}),
                HasSubstr("MTU 2048, but the port only 1024"));
    EXPECT_THAT(cause("err_join_fast_rate", "mc_get_broadcast", {.mtu = 2048, .rate = {5}}),
                HasSubstr("10 Gb/s, but the port's link only 5"));
    EXPECT_THAT(cause("err_blue_not_member", "mc_get_broadcast", {.mtu = 2048}), HasSubstr("is in the partition"));
    EXPECT_THAT(sa::explain_path(sa::status_of(answer("err_path_limited_to_limited")), {}).message,
                HasSubstr("limited members"));
}

TEST(PortInfo, PrefersAFullMembersKey) {
    const PortInfo port{.pkeys = {{0x7fff}, {}, {0x0123}, {0x8123}, {0x8000}}};
    EXPECT_EQ(port.find_pkey({0x0123}), Pkey{0x8123});
    EXPECT_EQ(port.find_pkey(default_pkey), Pkey{0x7fff});
    EXPECT_EQ(port.find_pkey({0x8124}), std::nullopt);
    EXPECT_EQ(port.find_pkey({0x8000}), std::nullopt);
}

class SaTransactions : public testing::Test {
protected:
    T::Ticket submit(T::Priority priority = T::Priority::bulk) {
        return transactions.submit(sa::ask_path({}, {{}, gid("fe80::1"), default_pkey}, {}), priority).value();
    }
    std::vector<T::Send> advance() { return only<T::Send>(transactions.advance(now)); }

    static Mad answer_to(const T::Send& request, sa::Status status = sa::Status::no_records) {
        Mad answer = request.mad;
        answer.method = 0x81;
        answer.status = static_cast<std::uint16_t>(status);
        answer.transaction = answer.transaction.value() | 7ULL << 32;  // as Linux's MAD layer leaves it
        return answer;
    }

    T transactions{0xfffffff0};  // so that the tickets wrap
    Instant now;
};

TEST_F(SaTransactions, FewAreInFlightAndJoinsGoFirst) {
    for (int count = 0; count < 1000; ++count) {
        submit();
    }
    const auto first = advance();
    ASSERT_THAT(first, SizeIs(28));
    for (int count = 0; count < 4; ++count) {
        submit(T::Priority::urgent);
    }
    EXPECT_THAT(advance(), SizeIs(4));
    const T::Ticket join = submit(T::Priority::urgent);
    EXPECT_THAT(advance(), IsEmpty());
    EXPECT_THAT(transactions.receive(answer_to(first[3])).value(), SizeIs(1));
    const auto next = advance();
    ASSERT_THAT(next, SizeIs(1));
    EXPECT_EQ(next[0].mad.transaction.value(), join);
}

TEST_F(SaTransactions, JoinsLeaveRoomForPathQueries) {
    for (int count = 0; count < 1000; ++count) {
        submit(T::Priority::urgent);
    }
    ASSERT_THAT(advance(), SizeIs(28));
    for (int count = 0; count < 4; ++count) {
        submit();
    }
    const T::Ticket query = submit();
    const auto queries = advance();
    ASSERT_THAT(queries, SizeIs(4));
    EXPECT_THAT(transactions.receive(answer_to(queries[0])).value(), SizeIs(1));
    const auto next = advance();
    ASSERT_THAT(next, SizeIs(1));
    EXPECT_EQ(next[0].mad.transaction.value(), query);
}

TEST_F(SaTransactions, RepeatsAreSpreadOutAndThenEverythingFails) {
    for (int count = 0; count < 1000; ++count) {
        submit();
    }
    std::size_t sent = advance().size();
    std::set<Instant> times;
    std::set<T::Ticket> failed;
    while (const auto deadline = transactions.next_deadline()) {
        times.insert(*deadline);
        const T::Actions actions = transactions.advance(*deadline);
        sent += only<T::Send>(actions).size();
        for (const T::Done& done : only<T::Done>(actions)) {
            EXPECT_TRUE(!done.answer && failed.insert(done.ticket).second);
        }
    }
    EXPECT_EQ(sent, 28 * T::attempts);
    EXPECT_THAT(times, SizeIs(sent));
    EXPECT_GT(*times.rbegin(), now + 2s);
    EXPECT_THAT(failed, SizeIs(1000));
    EXPECT_TRUE(transactions.is_silent());

    submit();
    EXPECT_TRUE(transactions.receive(answer_to(advance().at(0))));
    EXPECT_FALSE(transactions.is_silent());
}

TEST_F(SaTransactions, OneLostRequestDoesNotFailTheQueue) {
    for (int count = 0; count < 1000; ++count) {
        submit();
    }
    EXPECT_TRUE(transactions.receive(answer_to(advance().at(0))));
    std::vector<T::Done> failed;
    while (failed.empty()) {
        failed = only<T::Done>(transactions.advance(*transactions.next_deadline()));
    }
    EXPECT_THAT(failed, SizeIs(1));
    EXPECT_FALSE(transactions.is_silent());
}

TEST_F(SaTransactions, WrongAnswersLeaveTheRequestOpenAndLateOnesAreIgnored) {
    submit();
    const T::Send request = advance().at(0);
    EXPECT_EQ(transactions.receive(request.mad).error(), Drop::mad_unsolicited);
    EXPECT_EQ(transactions.receive(answer_to(request, sa::Status::good)).error(), Drop::mad_malformed);  // no LID
    EXPECT_THAT(transactions.receive(answer_to(request, sa::Status::busy)).value(), IsEmpty());
    EXPECT_THAT(only<T::Done>(transactions.receive(answer_to(request)).value()), SizeIs(1));
    EXPECT_EQ(transactions.receive(answer_to(request)).error(), Drop::mad_unsolicited);
    EXPECT_FALSE(transactions.next_deadline());
}

TEST_F(SaTransactions, TheQueueIsBoundedAndAbortEndsEachRequest) {
    for (std::size_t count = 0; count < T::most_queued; ++count) {
        submit();
    }
    EXPECT_FALSE(transactions.submit({}, T::Priority::bulk));
    submit(T::Priority::urgent);
    advance();
    EXPECT_THAT(transactions.abort(), SizeIs(T::most_queued + 1));
    EXPECT_FALSE(transactions.next_deadline());
}

}  // namespace
}  // namespace isthmus::test::sa_test
