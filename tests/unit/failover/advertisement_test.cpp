#include "lib/vrrp/advertisement.hpp"

#include <gtest/gtest.h>

namespace isthmus::vrrp {
namespace {

using namespace std::chrono_literals;

constexpr std::array<std::uint8_t, 2> ids{7, 51};

IpAddress ip(const char* text) {
    return IpAddress::parse(text).value();
}

Buffer build(const char* source, const std::vector<IpAddress>& addresses) {
    Buffer listed;
    for (const IpAddress& address : addresses) {
        append(listed, address.wire());
    }
    return build_advertisement({ip(source), 51, 200, longest_interval, listed});
}

TEST(Advertisement, IsReadBackAndListsItsAddressesInAnyOrder) {
    const Buffer bytes = build("fe80::1", {ip("fe80::fe"), ip("2001:db8::fe")});
    const IpPacket packet = parse_ip(bytes).value();
    ASSERT_TRUE(is_advertisement(packet));
    const Advertisement read = parse_advertisement(packet, ids).value();
    EXPECT_EQ(std::tuple(read.source, read.id, read.priority, read.interval),
              std::tuple(ip("fe80::1"), 51, 200, 40950ms));
    EXPECT_TRUE(read.lists(std::array{ip("2001:db8::fe"), ip("fe80::fe")}));
    EXPECT_FALSE(read.lists(std::array{ip("fe80::fe")}));
    EXPECT_FALSE(read.lists(std::array{ip("fe80::fe"), ip("2001:db8::fd")}));
}

TEST(Advertisement, IsRefusedIfCutShortOrIfAnyBitChanges) {
    for (const Buffer& bytes : {build("192.0.2.1", {ip("192.0.2.254")}), build("fe80::1", {ip("fe80::fe")})}) {
        IpPacket packet = parse_ip(bytes).value();
        const Bytes whole = packet.payload;
        for (std::size_t size = 0; size < whole.size(); ++size) {
            const Buffer cut(whole.begin(), whole.begin() + size);
            packet.payload = cut;
            EXPECT_FALSE(parse_advertisement(packet, ids)) << size;
        }
        for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
            Buffer changed(whole.begin(), whole.end());
            changed[bit / 8] ^= 1U << bit % 8;
            packet.payload = changed;
            EXPECT_FALSE(parse_advertisement(packet, ids)) << bit;
        }
    }
}

}  // namespace
}  // namespace isthmus::vrrp
