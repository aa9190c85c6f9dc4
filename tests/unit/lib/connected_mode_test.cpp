// Connected mode's private data, and the times that the exploration leaves out.
#include <gmock/gmock.h>

#include "lib/ipoib/peering.hpp"
#include "lib/ipoib/private_data.hpp"

namespace isthmus::test::connected_mode_test {
namespace {

using namespace std::chrono_literals;
using Data = std::vector<std::uint8_t>;

TEST(PrivateData, IsLaidOutAsDocumented) {
    EXPECT_EQ(ipoib_service(Qpn{0x123456}), 0x1000000000123456U);
    EXPECT_EQ(build_private_data({Qpn{0x123456}, 65520, true}),
              (Data{0, 0x12, 0x34, 0x56, 0, 0, 0xff, 0xf4, 'I', 'S', 'T', 'H', 1}));
}

TEST(PrivateData, OnlyTheMagicWithAVersionMeansSharing) {
    const auto parse_with = [](const Data& rest) {
        Data bytes = build_private_data({Qpn{0x48}, 2044, false});
        std::ranges::copy(rest, std::back_inserter(bytes));
        return parse_private_data(bytes);
    };
    for (const Data& rest :
         {Data{}, Data(84), Data{'I', 'S', 'T', 'H'}, Data{'I', 'S', 'T', 'H', 0}, Data{'I', 'S', 'T', 'h', 1}}) {
        EXPECT_EQ(parse_with(rest), (IpoibPrivateData{Qpn{0x48}, 2044, false}));
    }
    EXPECT_EQ(parse_with({'I', 'S', 'T', 'H', 9, 0xaa}), (IpoibPrivateData{Qpn{0x48}, 2044, true}));
}

TEST(PrivateData, ValuesAreChecked) {
    EXPECT_FALSE(parse_private_data(Data{0, 0, 0, 2, 0, 0, 0xff}));
    EXPECT_FALSE(parse_private_data(Data{0, 0, 0, 1, 0, 0, 0xff, 0xf4}));
    EXPECT_FALSE(parse_private_data(Data{0, 0xff, 0xff, 0xff, 0, 0, 0xff, 0xf4}));
    EXPECT_FALSE(parse_private_data(Data{0, 0, 0, 2, 0, 0, 0, 71}));
    EXPECT_EQ(parse_private_data(Data{0x80, 0, 0, 2, 0, 0, 0, 72}), (IpoibPrivateData{Qpn{2}, 68}));
    EXPECT_EQ(parse_private_data(Data{0, 0, 0, 2, 0xff, 0, 0, 0}), (IpoibPrivateData{Qpn{2}, 65520}));
}

TEST(Peering, AttemptsBackOffUntilAConnectionDelivers) {
    constexpr auto ours = Peering::Side::ours;
    Peering peering;
    Instant now;
    peering.demand(now);
    EXPECT_EQ(peering.deadline(), now + 500ms);
    for (const Duration longest : {1s, 2s, 4s, 8s, 16s, 32s, 60s, 60s}) {
        peering.closed(ours, Peering::Ending::failed, now);
        const Duration wait = peering.deadline().value() - now;
        EXPECT_TRUE(wait > longest / 2 && wait <= longest) << wait.count();
        now += wait;
        peering.expire(now, true);
    }
    peering.established(ours);
    peering.closed(ours, Peering::Ending::failed, now);
    EXPECT_GT(peering.deadline(), now + 30s);
    peering.expire(now, true);
    peering.established(ours);
    peering.closed(ours, Peering::Ending::failed_after_delivering, now);
    EXPECT_LE(peering.deadline().value(), now + 1s);
}

}  // namespace
}  // namespace isthmus::test::connected_mode_test
