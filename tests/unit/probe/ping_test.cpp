#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "lib/net/icmp.hpp"
#include "lib/ping/echo.hpp"
#include "lib/ping/sweep.hpp"

namespace isthmus::ping {
namespace {

using Limit = Sweep::Limit;
using enum Sweep::Outcome;

/// The gateway's MTU, then a router that names one, then a wire that loses without a word.
struct Path {
    std::uint16_t local_mtu = 2044;
    std::uint16_t router_mtu = UINT16_MAX;
    std::uint16_t named_mtu = router_mtu;
    std::uint16_t wire = UINT16_MAX;
    std::function<bool(unsigned probe)> loses = [](unsigned /*probe*/) { return false; };
    unsigned probes = 0;
    unsigned timeouts = 0;

    std::optional<Limit> sweep(std::uint16_t largest = UINT16_MAX) {
        Sweep search{28, largest};
        for (probes = timeouts = 0; const auto size = search.next(); ++probes) {
            if (*size < 28 || *size > largest || probes == 200) {
                ADD_FAILURE() << "probe " << probes << " has " << *size << " bytes";
                break;
            }
            if (*size > local_mtu) {
                search.record(over_local_mtu, local_mtu);
            } else if (!loses(probes) && *size > router_mtu) {
                search.record(icmp_too_big, named_mtu);
            } else if (loses(probes) || *size > wire) {
                search.record(lost);
                ++timeouts;
            } else {
                search.record(passed);
            }
        }
        return search.limit();
    }
};

TEST(Sweep, FindsEverySilentLimitWithFewTimeouts) {
    for (std::uint16_t wire = 28; wire < 2044; ++wire) {
        Path path{.wire = wire};
        ASSERT_EQ(path.sweep(), (Limit{wire, lost}));
        ASSERT_LE(path.timeouts, 15);
    }
}

TEST(Sweep, GoesStraightToANamedMtu) {
    Path clear;
    EXPECT_EQ(clear.sweep(), (Limit{2044, over_local_mtu}));
    EXPECT_EQ(clear.probes, 4);
    Path narrow{.router_mtu = 1400};
    EXPECT_EQ(narrow.sweep(), (Limit{1400, icmp_too_big}));
    EXPECT_EQ(narrow.probes, 5);
}

TEST(Sweep, DoesNotBelieveANamedMtu) {
    for (const std::uint16_t named : {0, 28, 576, 1399, 1401, 1500, 9000}) {
        EXPECT_EQ((Path{.router_mtu = 1400, .named_mtu = named}.sweep()), (Limit{1400, icmp_too_big})) << named;
    }
    EXPECT_EQ((Path{.router_mtu = 1400, .wire = 412}.sweep()), (Limit{412, lost}));
}

TEST(Sweep, StopsAtTheLargestSizeAskedFor) {
    for (const std::uint16_t largest : {28, 29, 412}) {
        EXPECT_EQ(Path{.wire = 412}.sweep(largest), (Limit{largest, passed}));
    }
    EXPECT_EQ(Path{.local_mtu = UINT16_MAX}.sweep(), (Limit{UINT16_MAX, passed}));
}

TEST(Sweep, NoThreeLossesFoolIt) {
    const std::vector<std::pair<Path, Limit>> cases{
        {{}, {2044, over_local_mtu}}, {{.wire = 412}, {412, lost}}, {{.router_mtu = 1400}, {1400, icmp_too_big}}};
    for (auto [path, limit] : cases) {
        for (unsigned triple = 0; triple < 28 * 28 * 28; ++triple) {
            path.loses = [&](unsigned probe) {
                return probe == triple % 28 || probe == triple / 28 % 28 || probe == triple / 28 / 28;
            };
            ASSERT_EQ(path.sweep(), limit) << triple;
        }
    }
}

TEST(Sweep, AnOutageGivesTheTrueLimitOrNone) {
    for (unsigned start = 0; start < 25; ++start) {
        for (unsigned length = 1; length < 40; ++length) {
            Path path{.wire = 412, .loses = [&](unsigned probe) { return probe - start < length; }};
            ASSERT_EQ(path.sweep().value_or(Limit{412, lost}), (Limit{412, lost})) << start << ", " << length;
        }
    }
}

TEST(Sweep, GivesUpOnAPathThatIsDeadOrDies) {
    for (const unsigned last : {0, 1, 6}) {
        EXPECT_EQ((Path{.wire = 412, .loses = [&](unsigned probe) { return probe >= last; }}.sweep()), std::nullopt);
    }
}

class EchoOfVersion : public testing::TestWithParam<std::pair<const char*, const char*>> {
protected:
    Echo echo{*IpAddress::parse(GetParam().first), *IpAddress::parse(GetParam().second), 0x12345678, 1400, true};
    Buffer request = build_request(echo);

    Buffer reply_to(const Buffer& sent) const { return build_echo_reply(*parse_ip(sent), echo.destination, 1); }
    Answer::Kind kind_of(const Buffer& packet) const { return judge(*parse_ip(packet), echo).kind; }
};

TEST_P(EchoOfVersion, AReplyMustHaveEveryByte) {
    ASSERT_EQ(request.size(), 1400);
    EXPECT_EQ(token_in(*parse_ip(request)), std::nullopt);
    Buffer reply = reply_to(request);
    EXPECT_EQ(token_in(*parse_ip(reply)), echo.token);
    EXPECT_EQ(kind_of(reply), Answer::Kind::reply);

    reply[smallest_size(echo.source.family()) - 6] ^= 1;  // the checksum
    EXPECT_EQ(kind_of(reply), Answer::Kind::corrupt);
    request.back() ^= 1;
    EXPECT_EQ(kind_of(reply_to(request)), Answer::Kind::corrupt);
    Echo shorter = echo;
    shorter.size = 400;
    EXPECT_EQ(kind_of(reply_to(build_request(shorter))), Answer::Kind::corrupt);
}

TEST_P(EchoOfVersion, AnErrorIsKnownByItsQuoteHoweverShort) {
    const Buffer error = build_icmp_error(IcmpError::too_big, *parse_ip(request), echo.destination, 1, 1300);
    const IpPacket whole = *parse_ip(error);
    EXPECT_EQ(judge(whole, echo).error, "too_big");
    EXPECT_EQ(judge(whole, echo).mtu, 1300);
    for (std::size_t size = 4; size <= whole.payload.size(); ++size) {
        const Buffer cut = build_ip({whole.source, whole.destination}, whole.protocol, whole.payload.first(size));
        const bool is_enough = size >= 8U + smallest_size(whole.family());
        ASSERT_EQ(token_in(*parse_ip(cut)), is_enough ? std::optional{echo.token} : std::nullopt) << size;
    }
}

TEST_P(EchoOfVersion, AnErrorAboutAReplyIsNotOurs) {
    const Buffer reply = reply_to(request);
    const Buffer error = build_icmp_error(IcmpError::no_route, *parse_ip(reply), echo.source, 1);
    EXPECT_EQ(token_in(*parse_ip(error)), std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Both, EchoOfVersion,
                         testing::Values(std::pair{"192.0.2.1", "192.0.2.2"}, std::pair{"2001:db8::1", "2001:db8::2"}));

}  // namespace
}  // namespace isthmus::ping
