// A RoCE adapter's GID table, and the header area of its completions.
#include "lib/roce/kernel_gids.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "lib/roce/header_area.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::kernel_gids_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

KernelGid row(unsigned index, const char* address, std::uint16_t vlan = 0, RoceVersion version = RoceVersion::v2) {
    const Prefix own = prefix(address);
    return {index, {own.address.gid(), mac(1), VlanId{vlan}, version}, own.gid_length(), 10U + vlan, "roce0"};
}

KernelGid hidden(unsigned index, const char* address) {
    return {.index = index, .key = {gid(address)}};
}

GidSelector selector(const char* address, std::uint16_t vlan = 0, RoceVersion version = RoceVersion::v2) {
    return {{{gid(address), {}, VlanId{vlan}, version}, 120}};
}

SelectedGid selected(const KernelGid& own, std::optional<Gid> gateway = {}) {
    return {{own.key, own.prefix_length, gateway}, own};
}

TEST(SelectGid, GoesByAddressVlanAndVersion) {
    const std::array table{row(2, "192.0.2.1/24", 0, RoceVersion::v1), row(3, "192.0.2.1/24"),
                           row(5, "192.0.2.1/24", 7), row(6, "192.0.2.9/24")};
    EXPECT_EQ(select_gid(selector("192.0.2.1", 0, RoceVersion::v1), table)->index, 2U);
    EXPECT_EQ(select_gid(selector("192.0.2.1"), table)->index, 3U);
    EXPECT_EQ(select_gid(selector("192.0.2.1", 7), table)->index, 5U);
    EXPECT_THAT(select_gid(selector("192.0.2.9", 8), table).error().message,
                AllOf(HasSubstr("192.0.2.9 (RoCEv2, VLAN 8)"), HasSubstr("it has 192.0.2.9 (RoCEv2, no VLAN)")));
    EXPECT_THAT(select_gid(selector("192.0.2.5"), table).error().message, HasSubstr("give that address"));
}

TEST(SelectGid, TakesTheOldestInterfaceUnlessAMacIsGiven) {
    std::array table{row(0, "192.0.2.1/24"), row(1, "192.0.2.1/24")};
    table[0].interface_index = 99;
    table[0].key.mac = mac(2);
    GidSelector wanted = selector("192.0.2.1");
    EXPECT_EQ(select_gid(wanted, table)->index, 1U);
    wanted.entry.key.mac = mac(2);
    EXPECT_EQ(select_gid(wanted, table)->index, 0U);
    wanted.entry.key.mac = mac(3);
    EXPECT_THAT(select_gid(wanted, table).error().message, HasSubstr("MAC 02:00:00:00:00:03"));
}

TEST(SelectGid, TheDefaultIsTheAddressFromTheMac) {
    const std::array table{row(0, "fe80::1234/64"), row(1, "fe80::ff:fe00:1/64")};
    EXPECT_EQ(select_gid({.is_default = true}, table)->index, 1U);
    EXPECT_THAT(select_gid({.is_default = true}, std::span{table}.first(1)).error().message, HasSubstr("link-local"));
}

TEST(SelectGid, NeverTakesAnEntryOfAnotherNamespace) {
    EXPECT_THAT(select_gid(selector("192.0.2.1"), std::array{hidden(0, "192.0.2.1")}).error().message,
                HasSubstr("in another network namespace"));
}

TEST(CheckDistinct, OnlyALookalikeNeedsAQkeyOfItsOwn) {
    const KernelGid own = row(0, "192.0.2.1/24");
    const auto is_lookalike = [&](const KernelGid& other, std::optional<Gid> gateway = {}) {
        const std::array accepted{selected(own, gateway)};
        EXPECT_TRUE(check_distinct(accepted, std::array{own, other}, true));
        return !check_distinct(accepted, std::array{own, other}, false);
    };
    EXPECT_FALSE(is_lookalike(row(1, "192.0.2.1/24", 7, RoceVersion::v1)));
    EXPECT_FALSE(is_lookalike(row(1, "192.0.2.9/24")));
    EXPECT_FALSE(is_lookalike(row(1, "198.51.100.1/24", 7)));
    EXPECT_FALSE(is_lookalike(row(1, "2001:db8::1/64", 7), gid("192.0.2.254")));
    EXPECT_FALSE(is_lookalike(hidden(1, "2001:db8::1")));
    EXPECT_TRUE(is_lookalike(hidden(1, "198.51.100.1")));
    EXPECT_TRUE(is_lookalike(row(1, "192.0.2.1/24")));
    EXPECT_TRUE(is_lookalike(row(1, "192.0.2.1/24", 7)));
    EXPECT_TRUE(is_lookalike(row(1, "192.0.2.9/24", 7)));
    EXPECT_TRUE(is_lookalike(row(1, "192.0.9.9/16", 7)));
    EXPECT_TRUE(is_lookalike(row(1, "198.51.100.1/24", 7), gid("192.0.2.254")));
    EXPECT_TRUE(is_lookalike(hidden(1, "192.0.2.9")));
}

TEST(CheckDistinct, NoQkeyHelpsWhenOneLinkAcceptsBoth) {
    const std::array table{row(0, "192.0.2.1/24"), row(1, "192.0.2.1/24", 7)};
    EXPECT_THAT(check_distinct(std::array{selected(table[0]), selected(table[1])}, table, true).error().message,
                HasSubstr("interfaces of their own"));
}

using Address = std::array<std::uint8_t, 16>;
using Half = std::array<std::uint8_t, 20>;

RC_GTEST_PROP(HeaderArea, AnIpv4HeaderIsFoundBehindAnyStaleBytes, (Half stale, Half random, bool was_grh)) {
    if (was_grh) {
        stale[0] = 0x60;
        stale[6] = Grh::next_is_bth;
    }
    auto ip = std::bit_cast<Ipv4Header>(random);
    ip.version_and_length = Ipv4Header::without_options;
    ip.protocol = IpProtocol::udp;
    set_checksum(ip);
    HeaderArea header;
    RC_ASSERT(read_header_area(std::bit_cast<Grh>(std::array{stale, std::bit_cast<Half>(ip)}), header));
    RC_ASSERT(header.type == NetworkType::roce_v2_ipv4);
    RC_ASSERT(header.source == IpAddress::from_ipv4(ip.source).gid());
    RC_ASSERT(header.destination == IpAddress::from_ipv4(ip.destination).gid());
}

RC_GTEST_PROP(HeaderArea, AGrhIsNotTakenForIpv4ByItsLooks, (Address source, Address destination, bool v1)) {
    source[12] = Ipv4Header::without_options;
    destination[5] = 17;
    const Grh area{Be32{6U << 28}, {}, v1 ? Grh::next_is_bth : std::uint8_t{17}, 1, {source}, {destination}};
    RC_PRE(!sum_of(*header_at<Ipv4Header>(bytes_of(area), 20)).verifies());
    HeaderArea header;
    RC_ASSERT(read_header_area(area, header));
    RC_ASSERT(header.type == (v1 ? NetworkType::roce_v1 : NetworkType::roce_v2_ipv6));
    RC_ASSERT(header.source == area.source);
    RC_ASSERT(header.destination == area.destination);
}

TEST(HeaderArea, OtherHeadersAreRefused) {
    HeaderArea header;
    EXPECT_FALSE(read_header_area({}, header));
    EXPECT_FALSE(read_header_area({.version_class_flow = 6U << 28, .next_header = 6}, header));
}

}  // namespace
}  // namespace isthmus::test::kernel_gids_test
