// IP, ICMP, ARP and neighbour discovery on the wire.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "lib/multicast/group_messages.hpp"
#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/net/flow.hpp"
#include "lib/net/icmp.hpp"
#include "lib/net/ip_checks.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::packets_test {
namespace {

const IpoibAddress ipoib_address{0x48, gid("fe80::2:c903:c:7811")};

Buffer echo_request(std::string_view source, std::string_view destination, std::size_t size = 8) {
    const bool ipv4 = ip(source).is_ipv4();
    Buffer message(size, 0x5a);
    message[0] = ipv4 ? 8 : 128;
    return build_ip({ip(source), ip(destination)}, ipv4 ? IpProtocol::icmp : IpProtocol::icmpv6, message);
}

Buffer solicitation(const LinkAddress& link) {
    return build_discovery(
        {.source = ip("2001:db8::1"), .destination = ip("ff02::1:ff00:2"), .target = ip("2001:db8::2"), .link = link});
}

TEST(Checksum, DecrementingTheTtlGivesWhatSummingAgainGives) {
    for (unsigned identification = 0; identification <= 0xffff; ++identification) {
        Ipv4Header header{.identification = static_cast<std::uint16_t>(identification), .hop_limit = 64};
        set_checksum(header);
        decrement_hop_limit(header);
        const Be16 adjusted = header.checksum;
        set_checksum(header);
        ASSERT_EQ(adjusted.value(), header.checksum.value());
    }
}

TEST(IpChecks, ClassifyAddresses) {
    using enum AddressKind;
    for (const auto& [text, kind] : std::vector<std::pair<std::string, AddressKind>>{{"1.0.0.0", ordinary},
                                                                                     {"223.255.255.255", ordinary},
                                                                                     {"169.253.0.1", ordinary},
                                                                                     {"240.0.0.1", ordinary},
                                                                                     {"169.254.0.1", link_local},
                                                                                     {"224.0.0.1", group},
                                                                                     {"255.255.255.255", group},
                                                                                     {"0.0.0.0", unspecified},
                                                                                     {"0.0.0.1", invalid},
                                                                                     {"127.0.0.1", invalid}}) {
        EXPECT_EQ(kind_of(ip(text).ipv4()), kind) << text;
    }
    for (const auto& [text, kind] : std::vector<std::pair<std::string, AddressKind>>{{"2001:db8::1", ordinary},
                                                                                     {"64:ff9b::1", ordinary},
                                                                                     {"fd00::1", ordinary},
                                                                                     {"fe80::1", link_local},
                                                                                     {"ff02::1", group},
                                                                                     {"::", unspecified},
                                                                                     {"::1", invalid},
                                                                                     {"::ffff:192.0.2.1", invalid}}) {
        EXPECT_EQ(kind_of(ip(text)), kind) << text;
    }
}

TEST(IpChecks, WalkOptions) {
    EXPECT_EQ(fault_in_options(from_hex("01 94040000 000000")), std::nullopt);
    EXPECT_EQ(fault_in_options(from_hex("01 830704 c0000201")), Drop::ip_source_route);
    EXPECT_EQ(fault_in_options(from_hex("07000000")), Drop::ip_bad_header);
    EXPECT_EQ(fault_in_options(from_hex("01010107")), Drop::ip_bad_header);
}

TEST(FlowHash, FollowsPortsButNotInFragments) {
    const auto hash = [](const char* fragment, const char* ports) {
        return flow_hash(EtherType::ipv4,
                         from_hex(std::string{"45000020 0000"} + fragment + "4011 0000 c0000201 c0000202" + ports));
    };
    EXPECT_NE(hash("0000", "00010002"), hash("0000", "00010003"));
    EXPECT_EQ(hash("2000", "00010002"), hash("00b9", "deadbeef"));
}

TEST(Icmp, AnErrorQuotesWhatFitsTheMinimumMtu) {
    for (const auto& [source, destination, limit] :
         {std::tuple{"192.0.2.1", "192.0.2.2", 576U}, {"2001:db8::1", "2001:db8::2", 1280U}}) {
        const Buffer offender = echo_request(source, destination, 3000);
        const Buffer bytes = build_icmp_error(IcmpError::too_big, *parse_ip(offender), ip(destination), 1, 2044);
        const IpPacket error = parse_ip(bytes).value();
        EXPECT_EQ(bytes.size(), limit);
        EXPECT_TRUE(error.has_valid_message());
        EXPECT_EQ(error.destination, ip(source));
        EXPECT_EQ(load<Be32>(&error.payload[4]).value(), 2044U);
        EXPECT_TRUE(std::ranges::equal(error.payload.subspan(8), Bytes{offender}.first(error.payload.size() - 8)));
        EXPECT_TRUE(may_report(*parse_ip(offender)));
        EXPECT_FALSE(may_report(error));
    }
    EXPECT_FALSE(may_report(*parse_ip(echo_request("192.0.2.1", "224.0.0.1"))));
}

RC_GTEST_PROP(Ipv6Fragments, FitAndAddUpToThePayload, ()) {
    const Buffer whole = echo_request("2001:db8::1", "2001:db8::2", *::rc::gen::inRange(1241, 9000));
    Buffer joined;
    const std::vector<Buffer> fragments = fragment_ipv6(whole, 1280, 7);
    for (const Buffer& bytes : fragments) {
        const IpPacket fragment = parse_ip(bytes).value();
        RC_ASSERT(bytes.size() <= 1280U && fragment.is_fragment);
        RC_ASSERT(load<Be16>(&bytes[42]).value() == (joined.size() | (&bytes == &fragments.back() ? 0U : 1U)));
        append(joined, fragment.payload);
    }
    RC_ASSERT(std::ranges::equal(joined, parse_ip(whole)->payload));
}

TEST(Arp, OnEthernetIsWhatScapyWrites) {
    EXPECT_EQ(build_arp({.sender_link = mac(1), .sender = ip("192.0.2.1"), .target = ip("192.0.2.2")}),
              from_hex("0001080006040001020000000001c0000201000000000000c0000202"));
}

TEST(Arp, OnIpoibHasTwentyByteAddresses) {
    const Buffer bytes =
        build_arp({.sender_link = ipoib_address, .sender = ip("192.0.2.1"), .target = ip("192.0.2.2")});
    EXPECT_EQ(bytes, from_hex("0020 0800 14 04 0001 00000048 fe800000000000000002c903000c7811 c0000201" +
                              std::string(40, '0') + "c0000202"));
    EXPECT_EQ(parse_arp(bytes, LinkType::ipoib)->sender_link, LinkAddress{ipoib_address});
    EXPECT_FALSE(parse_arp(bytes, LinkType::ethernet));
    EXPECT_FALSE(parse_arp(Bytes{bytes}.first(55), LinkType::ipoib));
}

TEST(Discovery, OnEthernetIsWhatScapyWrites) {
    EXPECT_EQ(solicitation(mac(1)),
              from_hex("6c00000000203aff20010db8000000000000000000000001ff0200000000000000000001ff000002 "
                       "87001c270000000020010db80000000000000000000000020101020000000001"));
}

TEST(Discovery, OnIpoibPadsBeforeTheAddress) {
    const Buffer bytes = solicitation(ipoib_address);
    EXPECT_EQ(Buffer(bytes.end() - 24, bytes.end()), from_hex("01 03 0000 00000048 fe800000000000000002c903000c7811"));
    EXPECT_EQ(parse_discovery(*parse_ip(bytes), LinkType::ipoib)->link, LinkAddress{ipoib_address});
    EXPECT_FALSE(parse_discovery(*parse_ip(bytes), LinkType::ethernet));
}

TEST(Discovery, MustNotHaveCrossedARouter) {
    Buffer bytes = solicitation(mac(1));
    ASSERT_TRUE(parse_discovery(*parse_ip(bytes), LinkType::ethernet));
    --bytes[offsetof(Ipv6Header, hop_limit)];
    EXPECT_FALSE(parse_discovery(*parse_ip(bytes), LinkType::ethernet));
}

RC_GTEST_PROP(StableLinkLocal, IsNeverOneThatLinuxDerives, (const Buffer& identity)) {
    const IpAddress address = stable_link_local(identity);
    RC_ASSERT(prefix("fe80::/64").contains(address));
    RC_ASSERT(address.bytes[11] != 0xff && (address.bytes[8] & 2) == 0);
}

// The checksum is made right, so that the parsers get past it. The sanitizers watch what they read.
RC_GTEST_PROP(Parsers, StayInsideAnyMessage, (Buffer message, bool ipv4)) {
    message.resize(std::max<std::size_t>(message.size(), 4));
    message[0] = *::rc::gen::element<std::uint8_t>(0x11, 130, 135, 136);
    message[1] = 0;
    const Envelope envelope{ip(ipv4 ? "192.0.2.1" : "fe80::1"), ip(ipv4 ? "224.0.0.1" : "ff02::1"),
                            *::rc::gen::element<std::uint8_t>(1, 255)};
    const Buffer bytes = build_ip(envelope, ipv4 ? IpProtocol::igmp : IpProtocol::icmpv6, message);
    const IpPacket packet = parse_ip(bytes).value();
    RC_ASSERT(packet.payload.size() == message.size());
    RC_ASSERT(!parse_discovery(packet, LinkType::ipoib) || message.size() >= 24U);
    RC_ASSERT(!parse_group_query(packet) || message.size() >= 8U);
    RC_ASSERT(!parse_ip(Bytes{bytes}.first(*::rc::gen::inRange<std::size_t>(0, bytes.size()))));
}

}  // namespace
}  // namespace isthmus::test::packets_test
