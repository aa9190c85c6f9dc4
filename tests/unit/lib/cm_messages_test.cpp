// The connection manager's messages, held to those of Linux and of ConnectX, and the terms that follow from them.
#include <fstream>

#include "lib/cm/ip_addressing.hpp"
#include "lib/cm/negotiation.hpp"
#include "tests/unit/lib/captures.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test::cm_messages_test {
namespace {

using namespace cm;
using namespace std::chrono_literals;

class CapturedCm : public testing::Test {
protected:
    void SetUp() override {
        if (!std::filesystem::exists(public_capture("rocev2_rxe_rping.pcap"))) {
            GTEST_SKIP() << "the captures are absent; set ISTHMUS_CAPTURES to the folder of public captures";
        }
    }

    /// Finds them by the DETH and the MAD header, whatever the framing.
    static std::vector<Mad> mads_in(const std::string& name) {
        std::ifstream file{public_capture(name), std::ios::binary};
        const Buffer bytes{std::istreambuf_iterator<char>{file}, {}};
        const Buffer start = from_hex("80010000 00000001 01070203");
        std::vector<Mad> mads;
        for (Bytes rest = bytes;;) {
            const auto found = std::ranges::search(rest, start);
            if (found.empty()) {
                return mads;
            }
            rest = {found.begin() + sizeof(Deth), rest.end()};
            mads.push_back(load<Mad>(rest.data()));
        }
    }
};

TEST_F(CapturedCm, SoftRocesMessagesAreRebuiltByteForByte) {
    const std::vector<Mad> mads = mads_in("rocev2_rxe_rping.pcap");
    ASSERT_EQ(mads.size(), 5U);
    for (const Mad& mad : mads) {
        const Mad rebuilt = build(parse(mad).value());
        EXPECT_THAT(bytes_of(rebuilt), testing::ElementsAreArray(bytes_of(mad))) << mad.attribute.value();
    }
}

TEST_F(CapturedCm, FieldsAreThoseThatWiresharkShows) {
    const std::vector<Mad> mads = mads_in("rocev2_rxe_rping.pcap");
    const Message first = parse(mads.at(0)).value();
    const auto& request = std::get<Request>(first.body);
    EXPECT_EQ(std::tuple(first.sender, request.service, request.guid.value, request.qpn.value, request.psn.value),
              std::tuple(0x6ec0c56dU, ip_service_id(7174), 0x025056fffea77d03U, 0x2cU, 0x3da6U));
    EXPECT_EQ(std::tuple(request.sender_timeout, request.message_retries, request.ack_timeout, request.mtu_code),
              std::tuple(20, 15, 17, 3));
    EXPECT_EQ(std::tuple(request.path.sender_gid, request.path.recipient_gid, request.path.hop_limit),
              std::tuple(gid("10.1.16.62"), gid("10.1.16.61"), 64));
    const IpHeader header{ip("10.1.16.62"), ip("10.1.16.61"), 0xbd69};
    EXPECT_EQ(parse_ip_header(request.private_data), header);
    EXPECT_THAT(build_ip_header(header), testing::ElementsAreArray(Bytes{request.private_data}.first(IpHeader::size)));

    const Message second = parse(mads.at(1)).value();
    const auto& reply = std::get<Reply>(second.body);
    EXPECT_EQ(std::tuple(second.sender, second.recipient, reply.qpn.value, reply.psn.value, reply.ack_delay),
              std::tuple(0x9d88f456U, first.sender, 0x2bU, 0xfebd3dU, 15));
    EXPECT_EQ(std::get<DisconnectRequest>(parse(mads.at(3)).value().body).recipient_qpn, reply.qpn);
}

TEST_F(CapturedCm, AdaptersHandshakesFitTogether) {
    for (const char* name : {"ib_sample_ipoib_cm.pcap", "rocev2_mlx_cm_write.pcap"}) {
        const std::vector<Mad> mads = mads_in(name);
        const Message request = parse(mads.at(0)).value();
        const Message reply = parse(mads.at(1)).value();
        const Message ready = parse(mads.at(2)).value();
        EXPECT_NE(mtu_of_code(std::get<Request>(request.body).mtu_code), 0) << name;
        EXPECT_TRUE(std::holds_alternative<Reply>(reply.body) && std::holds_alternative<Ready>(ready.body)) << name;
        EXPECT_EQ(std::pair(reply.recipient, reply.sender), std::pair(request.sender, ready.recipient)) << name;
    }
}

TEST(CmMessages, WhatIsNotOursToReadIsRefused) {
    const Mad good = build({.body = Request{.qpn = {2}}});
    ASSERT_TRUE(parse(good));
    for (const std::size_t header_byte : {0, 1, 2, 3, 16}) {
        auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof(Mad)>>(good);
        bytes.at(header_byte) ^= 0x40;
        EXPECT_FALSE(parse(std::bit_cast<Mad>(bytes))) << header_byte;
    }
    for (const Qpn qpn : {subnet_management_qpn, general_services_qpn, multicast_qpn}) {
        EXPECT_FALSE(parse(build({.body = Request{.qpn = qpn}})));
        EXPECT_FALSE(parse(build({.body = Reply{.qpn = qpn}})));
    }
}

TEST(CmMessages, IpHeaders) {
    const IpHeader header{ip("2001:db8::1"), ip("2001:db8::2"), 7};
    Buffer bytes = build_ip_header(header);
    EXPECT_EQ(parse_ip_header(bytes), header);
    EXPECT_FALSE(parse_ip_header(Bytes{bytes}.first(IpHeader::size - 1)));
    bytes[0] = 0x10;
    EXPECT_FALSE(parse_ip_header(bytes));
    EXPECT_FALSE(parse_ip_header(Buffer(IpHeader::size)));
}

TEST(CmNegotiation, EachEndSendsFromThePsnThatTheOtherExpects) {
    const Offer active{{1}, {10}, {100}, 4};
    const Offer passive{{2}, {20}, {200}, 1};
    const Request request = make_request(active, 2048);
    const rc::Parameters there = passive_parameters(passive, request);
    const rc::Parameters here = active_parameters(active, 2048, make_reply(passive, request));
    EXPECT_EQ(std::tuple(here.remote, here.first_sent, here.first_expected), std::tuple(Qpn{20}, Psn{200}, Psn{100}));
    EXPECT_EQ(std::tuple(there.remote, there.first_sent, there.first_expected),
              std::tuple(Qpn{10}, Psn{100}, Psn{200}));
    EXPECT_EQ(std::tuple(there.mtu, here.initiator_depth, there.responder_resources), std::tuple(2048, 1, 1));
}

TEST(CmNegotiation, NoValueOfAPeersMakesUsWaitLongOrForEver) {
    for (std::uint8_t code = 0; code < 32; ++code) {
        for (const std::uint8_t retries : {0, 15}) {
            const Request request{.sender_timeout = code, .message_retries = retries, .ack_timeout = code};
            EXPECT_THAT(patience_for_reply(request).in_all(), testing::AllOf(testing::Gt(1s), testing::Le(20s)));
            EXPECT_THAT(passive_parameters({}, request).ack_timeout, testing::AllOf(testing::Ge(14), testing::Le(20)));
        }
        EXPECT_LE(delay_granted({.timeout = code}), 20s);
        EXPECT_LE(active_parameters({}, 1024, {.ack_delay = code}).ack_timeout, 20);
    }
    const Patience honoured = patience_for_reply({.sender_timeout = 18, .message_retries = 5});
    EXPECT_EQ(std::pair(honoured.interval, int{honoured.retries}), std::pair(rc::time_of_code(18), 5));
}

}  // namespace
}  // namespace isthmus::test::cm_messages_test
