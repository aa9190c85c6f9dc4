// Limits at their edge and one past it. The figures are written out, as they stand in the docs.
#include "lib/base/id_pool.hpp"
#include "lib/cm/admission.hpp"
#include "lib/cm/machine.hpp"
#include "lib/cm/window.hpp"
#include "lib/neighbor/cache.hpp"
#include "tests/unit/lib/quota.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::limits_test {
namespace {

using namespace std::chrono_literals;
using testing::IsEmpty;
using testing::SizeIs;

constexpr Instant start = Instant{} + 1h;

cm::Peer peer(unsigned number) {
    return {.lid = Lid{static_cast<std::uint16_t>(number + 1)}};
}

TEST(NeighborLimits, TheOldestOpenRequestGivesWay) {
    const auto host = [](std::uint32_t number) {
        return NeighborKey{InterfaceId{}, IpAddress::from_ipv4(0xc6120000 + number)};
    };
    NeighborCache cache{{.size = 262144, .reachable_time = 30s, .retransmit_time = 1s, .stale_time = 60s}, 1};
    for (std::uint32_t number = 0; number < 16384; ++number) {
        ASSERT_THAT(only<NeighborCache::Withdraw>(cache.resolve(host(number), start + number * 1us)), IsEmpty());
    }
    const auto withdrawn = only<NeighborCache::Withdraw>(cache.resolve(host(16384), start + 1s));
    ASSERT_THAT(withdrawn, SizeIs(1));
    EXPECT_TRUE(withdrawn[0].key == host(0));
    EXPECT_EQ(cache.entries().size(), 16384U);
}

TEST(CmLimits, AnAnswerMakesRoomForTheSeventeenthRequest) {
    cm::Window window;
    for (cm::Id id = 1; id <= 17; ++id) {
        window.add(peer(0), id);
    }
    for (cm::Id id = 1; id <= 16; ++id) {
        ASSERT_EQ(window.take(start), id);
    }
    EXPECT_EQ(window.take(start + 1s), std::nullopt);
    window.remove(peer(0), 1);
    EXPECT_EQ(window.take(start + 1s), 17U);
}

TEST(CmLimits, APortStartsTenThousandRequestsASecond) {
    cm::Window window;
    for (unsigned number = 0; number < 17; ++number) {
        window.add(peer(number), number + 1);
    }
    for (int count = 0; count < 16; ++count) {
        ASSERT_TRUE(window.take(start));
    }
    EXPECT_FALSE(window.take(start + 99us));
    EXPECT_TRUE(window.take(start + 100us));
}

TEST(CmLimits, AnswersToAllStrangersAreTenThousandASecond) {
    cm::AnswerLimiter limiter{1};
    unsigned admitted = 0;
    while (limiter.admit(peer(admitted), start)) {
        ++admitted;
    }
    EXPECT_EQ(admitted, 1024U);
    EXPECT_FALSE(limiter.admit(peer(2000), start + 99us));
    EXPECT_TRUE(limiter.admit(peer(2001), start + 100us));
}

TEST(CmLimits, BeyondTheSharedRoomOnlyNewcomersGetIn) {
    constexpr cm::Quota quota{.each = 3, .shared = 4, .total = 5};
    cm::Tally tally;
    const auto fill = [&](unsigned number) {
        while (quota.has_room(tally, peer(number))) {
            tally.add(peer(number));
        }
        return tally.of(peer(number));
    };
    EXPECT_THAT((std::array{fill(0), fill(1), fill(2), fill(3)}), testing::ElementsAre(3, 1, 1, 0));
    tally.remove(peer(0));
    EXPECT_EQ(fill(3), 1U);
}

class CmQuotas : public testing::Test {
protected:
    using Machine = cm::Machine;

    /// Has the peer ask for a new connection. Nothing if that is refused.
    std::optional<cm::Id> accept(unsigned number) {
        ++request.sender;
        ++std::get<cm::Request>(request.body).qpn.value;
        if (!is_offered(number)) {
            return std::nullopt;
        }
        return machine.accept({.lid = peer(number).lid}, request, {.qpn = {50}}, now).id;
    }

    /// Sends the last request, perhaps again.
    bool is_offered(unsigned number) {
        outcome = machine.receive({peer(number), default_pkey}, request, now);
        return std::holds_alternative<Machine::Requested>(outcome.at(0));
    }

    Machine machine{Guid{1}, 1};
    Instant now = start;
    cm::Message request{.body = cm::Request{.guid = {2}, .qpn = {1}, .pkey = default_pkey}};
    Machine::Actions outcome;
};

TEST_F(CmQuotas, AcceptedWithoutAnRtu) {
    std::optional<cm::Id> last;
    expect_quota(32, 512, 768, [&](unsigned number) {
        const auto id = accept(number);
        EXPECT_TRUE(id || std::get<Machine::Dropped>(outcome.at(0)).reason == Drop::cm_overloaded);
        last = id ? id : last;
        return id.has_value();
    });
    machine.on_data(last.value(), now);
    EXPECT_TRUE(accept(1000));
}

TEST_F(CmQuotas, DisconnectingWithoutADrep) {
    unsigned last_peer = 0;
    cm::Message drep{.body = cm::DisconnectReply{}};
    expect_quota(2048, 16384, 32768, [&](unsigned number) {
        const auto id = accept(number);
        if (id) {
            machine.on_data(*id, now);
            machine.abandon(*id, now);
            std::tie(last_peer, drep.sender, drep.recipient) = std::tie(number, request.sender, *id);
        } else {
            const cm::Message answer = cm::parse(std::get<Machine::Answer>(outcome.at(0)).mad).value();
            EXPECT_EQ(std::get<cm::Reject>(answer.body).reason, cm::Reason{3});
        }
        return id.has_value();
    });
    machine.receive({peer(last_peer), default_pkey}, drep, now);
    EXPECT_TRUE(accept(40'000));
}

TEST_F(CmQuotas, InTimeWait) {
    // Only a connection that is remembered keeps a late copy of its request from opening it again.
    const auto is_remembered = [&](unsigned number) {
        machine.abandon(accept(number).value(), now);
        if (!is_offered(number)) {
            return true;
        }
        machine.refuse({peer(number), default_pkey}, request, cm::Reason::consumer, now);
        return false;
    };
    expect_quota(2048, 4096, 8192, is_remembered);
    machine.advance(now = start + 4290ms);
    EXPECT_FALSE(is_remembered(10'000));
    machine.advance(now = start + 4300ms);
    EXPECT_TRUE(is_remembered(10'000));
}

TEST(IdLimits, AnIdThatWasGivenBackRestsFirst) {
    IdPool ids{2, 30s};
    const std::size_t first = ids.take(start);
    EXPECT_NE(ids.take(start), first);
    ids.give_back(first, start);
    EXPECT_EQ(ids.available(start + 30s - 1ns), 0U);
    ASSERT_EQ(ids.available(start + 30s), 1U);
    EXPECT_EQ(ids.take(start + 30s), first);
}

}  // namespace
}  // namespace isthmus::test::limits_test
