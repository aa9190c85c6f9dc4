// The ICRC, the header templates and the reading of RoCE frames.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>

#include <isthmus/icrc.hpp>

#include "lib/ib/crc32.hpp"
#include "lib/ib/header_template.hpp"
#include "lib/ipoib/mgid.hpp"
#include "lib/roce/framing.hpp"
#include "lib/roce/group_address.hpp"
#include "lib/roce/mtu.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::transport_test {
namespace {

std::uint32_t crc_bit_by_bit(std::uint32_t state, Bytes data, const CrcMask& mask) {
    for (std::size_t i = 0; i < data.size(); ++i) {
        state ^= data[i] | (i < mask.size() ? mask[i] : 0);
        for (int bit = 0; bit < 8; ++bit) {
            state = (state >> 1) ^ ((state & 1) != 0 ? 0xedb88320 : 0);
        }
    }
    return state;
}

Buffer frame_for(const GidKey& source, const AddressVector& to, Bytes payload) {
    return roce_frame(source, to, {Qpn{0x48}, Qpn{0x49}, Pkey{0x8001}, Qkey{0xb1b}}, payload);
}

TEST(Crc32, EveryKernelAgreesWithTheDefinitionAtEveryLength) {
    std::minstd_rand random{1};
    for (std::size_t size = 0; size < 4300; size += size < 1100 ? 1 : 37) {
        Buffer data(size);
        CrcMask mask;
        std::ranges::generate(data, std::ref(random));
        std::ranges::generate(mask, [&] {
            const auto bits = random();
            return bits & bits >> 8;
        });
        const std::uint32_t state = random();
        const std::uint32_t expected = crc_bit_by_bit(state, data, mask);
        ASSERT_EQ(crc32(state, data, mask), expected) << size;
        for (const CrcKernel& kernel : crc_kernels()) {
            CrcJob job{data.data(), &mask, static_cast<std::uint32_t>(size), state};
            kernel.sum({&job, 1});
            ASSERT_EQ(job.state, expected) << kernel.name << ' ' << size;
        }
    }
    EXPECT_EQ(crc_kernels().back().name, "isa-l");
}

TEST(HeaderTemplate, WritesWhatScapyWrites) {
    const AddressVector to{
        .gid = gid("192.0.2.2"), .mac = mac(2), .service_level = 3, .traffic_class = 0x68, .hop_limit = 64};
    EXPECT_EQ(frame_for({gid("192.0.2.1"), mac(1), VlanId{7}}, to, from_hex("68656c6c6f")),
              from_hex("0200000000020200000000018100600708004568003c000040004011b645c0000201c0000202 "
                       "c12312b70028000064308001000000490000000500000b1b0000004868656c6c6f00000094024608"));
}

RC_GTEST_PROP(HeaderTemplate, IsReadBackInEveryFraming, (const Buffer& payload, bool v1, bool ipv4, bool tagged)) {
    const VlanId vlan{static_cast<std::uint16_t>(tagged ? 4094 : 0)};
    const RoceVersion version = v1 ? RoceVersion::v1 : RoceVersion::v2;
    const GidKey source{gid(ipv4 ? "192.0.2.1" : "2001:db8::1"), mac(1), vlan, version};
    const GidKey destination{gid(ipv4 ? "192.0.2.2" : "2001:db8::2"), mac(2), vlan, version};
    Buffer bytes = frame_for(source, {.gid = destination.gid, .mac = destination.mac}, payload);

    const EthernetFrame frame = parse_ethernet(bytes);
    const Bytes packet = Bytes{bytes}.subspan(frame.header_size);
    NetworkHeader header;
    RC_ASSERT(is_roce(frame.type, packet));
    RC_ASSERT(!read_network_header(frame, packet, header));
    RC_ASSERT(header.destination == destination && header.source == source.gid);
    RC_ASSERT(header.type == source.network_type() && header.packet_size == packet.size());
    RC_ASSERT(Icrc(header.type, packet).verifies());

    // However it is cut into pieces.
    const auto cut = *::rc::gen::inRange<std::size_t>(header.bth_offset + sizeof(Bth), packet.size());
    Icrc pieces{header.type, packet.first(cut)};
    pieces.add(packet.subspan(cut));
    RC_ASSERT(pieces.verifies());

    bytes[frame.header_size + cut] ^= 1 << *::rc::gen::inRange(0, 8);
    RC_ASSERT(!Icrc(header.type, packet).verifies());
}

TEST(RoceFraming, AnIpv6HeaderCannotNameAnIpv4Entry) {
    const Buffer bytes = frame_for({gid("2001:db8::1"), mac(1)}, {.gid = gid("192.0.2.2"), .mac = mac(2)}, {});
    NetworkHeader header;
    EXPECT_EQ(read_network_header(parse_ethernet(bytes), Bytes{bytes}.subspan(14), header), Drop::transport_malformed);
}

TEST(RoceFraming, OnlyAnEui64LinkLocalGidNamesAMac) {
    EXPECT_EQ(mac_in(gid("fe80::ff:fe00:7")), mac(7));
    EXPECT_FALSE(mac_in(gid("fe80::7")));
    EXPECT_FALSE(mac_in(gid("2001:db8::ff:fe00:7")));
}

TEST(Mgid, FollowsRfc4391) {
    EXPECT_EQ(broadcast_mgid(Pkey{0x7fff}), gid("ff12:401b:ffff::ffff:ffff"));
    EXPECT_EQ(mgid_for(ip("239.255.255.250"), default_pkey), gid("ff12:401b:ffff::fff:fffa"));
    EXPECT_EQ(mgid_for(ip("239.1.2.3"), Pkey{1}), gid("ff12:401b:8001::f01:203"));
    EXPECT_EQ(mgid_for(ip("ff05::1:3"), default_pkey), gid("ff12:601b:ffff::1:3"));
    EXPECT_EQ(mgid_for(ip("ff02::1:ff12:3456"), Pkey{0x8001}), gid("ff12:601b:8001::1:ff12:3456"));
}

TEST(GroupAddress, IsTheMgidExceptOverIpv4) {
    const Gid mgid = broadcast_mgid(default_pkey);
    EXPECT_EQ(group_address(mgid, NetworkType::roce_v1, default_group_range()), mgid);
    EXPECT_EQ(group_address(mgid, NetworkType::roce_v2_ipv6, default_group_range()), mgid);
    EXPECT_EQ(group_address(mgid, NetworkType::roce_v2_ipv4, default_group_range()),
              gid("239.192.112.248"));  // by zlib
    EXPECT_EQ(group_address(mgid, NetworkType::roce_v2_ipv4, prefix("239.1.1.1/32")), gid("239.1.1.1"));
}

TEST(RoceMtu, IsWhatLinuxChooses) {
    EXPECT_EQ(ib_mtu_within(351), 0);
    EXPECT_EQ(ib_mtu_within(1500), 1024);
    EXPECT_EQ(ib_mtu_within(2143), 1024);
    EXPECT_EQ(ib_mtu_within(2144), 2048);
    EXPECT_EQ(ib_mtu_within(9000), 4096);
}

TEST(Pkey, TwoLimitedMembersCannotTalk) {
    EXPECT_TRUE(Pkey{0x8123}.admits(Pkey{0x0123}));
    EXPECT_TRUE(Pkey{0x0123}.admits(Pkey{0x8123}));
    EXPECT_FALSE(Pkey{0x0123}.admits(Pkey{0x0123}));
    EXPECT_FALSE(Pkey{0x8123}.admits(Pkey{0x8124}));
}

}  // namespace
}  // namespace isthmus::test::transport_test
