#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>

#include <isthmus/gid_table.hpp>

#include "tests/unit/lib/support.hpp"

namespace isthmus::test::gid_table_test {
namespace {

GidEntry entry(std::string_view address, std::uint16_t vlan = 0, RoceVersion version = RoceVersion::v2,
               std::uint8_t host = 1) {
    return {{prefix(address).address.gid(), mac(host), VlanId{vlan}, version}, prefix(address).gid_length()};
}

TEST(GidTable, OneAddressStandsInEntriesThatDifferInAnythingElse) {
    const std::array entries{entry("192.0.2.1/24"), entry("192.0.2.1/24", 7), entry("192.0.2.1/24", 0, RoceVersion::v1),
                             entry("192.0.2.1/24", 0, RoceVersion::v2, 2)};
    GidTable table;
    for (const GidEntry& added : entries) {
        EXPECT_EQ(table.match(added.key), nullptr);
        const GidIndex index = table.add(added).value();
        EXPECT_EQ(table.match(added.key)->index, index);
    }
    EXPECT_EQ(table.match(entry("192.0.2.1/24", 7, RoceVersion::v1).key), nullptr);
}

TEST(GidTable, RefusesWithTheReason) {
    GidTable table;
    ASSERT_TRUE(table.add(entry("192.0.2.1/24")));
    EXPECT_EQ(table.add(entry("192.0.2.1/16")).error(), GidError::duplicate);
    EXPECT_EQ(table.add(entry("239.0.2.1/24")).error(), GidError::not_unicast);
    EXPECT_EQ(table.add(entry("192.0.2.1/24", 4095)).error(), GidError::bad_vlan);
    GidEntry routed = entry("192.0.2.1/24", 0, RoceVersion::v1);
    routed.gateway = gid("192.0.2.254");
    EXPECT_EQ(table.add(routed).error(), GidError::v1_gateway);
    routed = entry("192.0.2.1/24", 9);
    routed.gateway = gid("198.51.100.1");
    EXPECT_EQ(table.add(routed).error(), GidError::gateway_off_link);
    for (std::uint16_t vlan = 1; vlan < GidTable::capacity; ++vlan) {
        ASSERT_TRUE(table.add(entry("192.0.2.1/24", vlan)));
    }
    EXPECT_EQ(table.add(entry("192.0.2.2/24")).error(), GidError::table_full);
}

TEST(GidEntry, ReachesItsSubnetOrThroughItsGateway) {
    GidEntry local = entry("192.0.2.1/24");
    EXPECT_TRUE(local.reaches(gid("192.0.2.200")));
    EXPECT_FALSE(local.reaches(gid("192.0.3.1")));
    EXPECT_FALSE(local.reaches(gid("fe80::1")));
    local.gateway = gid("192.0.2.254");
    EXPECT_TRUE(local.reaches(gid("192.0.3.1")));
    EXPECT_FALSE(local.reaches(gid("2001:db8::1")));
    EXPECT_FALSE(local.reaches(gid("239.1.1.1")));
    EXPECT_TRUE(entry("2001:db8::1/64").reaches(gid("fe80::1")));
}

TEST(GidEntry, TheDefaultIsLinkLocalRoceV1) {
    EXPECT_EQ(GidEntry::link_local(mac(1)).key, (GidKey{gid("fe80::ff:fe00:1"), mac(1), {}, RoceVersion::v1}));
}

RC_GTEST_PROP(GidTable, AStaleIndexNeverFindsAnEntry, (const std::vector<std::uint8_t>& toggles)) {
    GidTable table;
    std::map<std::uint16_t, GidIndex> live;
    std::vector<GidIndex> stale;
    for (const std::uint8_t toggle : toggles) {
        const std::uint16_t vlan = toggle % 8;
        if (const auto removed = live.extract(vlan)) {
            RC_ASSERT(table.remove(stale.emplace_back(removed.mapped())));
            RC_ASSERT(table.match(entry("192.0.2.1/24", vlan).key) == nullptr);
        } else {
            live[vlan] = table.add(entry("192.0.2.1/24", vlan)).value();
        }
        for (const GidIndex index : stale) {
            RC_ASSERT(table.find(index) == nullptr && !table.remove(index));
        }
        for (const auto& [id, index] : live) {
            RC_ASSERT(table.match(entry("192.0.2.1/24", id).key)->index == index);
        }
    }
}

}  // namespace
}  // namespace isthmus::test::gid_table_test
