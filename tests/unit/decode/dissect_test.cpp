#include <gmock/gmock.h>

#include "cli/decode/tally.hpp"
#include "cli/decode/text.hpp"
#include "tests/unit/decode/frames.hpp"

namespace isthmus::decoder {
namespace {

using testing::HasSubstr;

constexpr Opcode send_middle{0x01};
constexpr Opcode send_only{0x04};
constexpr Opcode write_only{0x0a};
constexpr Opcode acknowledge{0x11};

Packet packet_of(const Frame& frame) {
    return std::get<Packet>(frame.dissected());
}

Packet snapped(const Frame& frame, std::size_t lost) {
    const Bytes kept = Bytes{frame.bytes}.first(frame.bytes.size() - lost);
    return std::get<Packet>(dissect(frame.encapsulation, {kept, frame.bytes.size()}));
}

std::string text_of(Opcode opcode, const Buffer& body, Qpn destination = test_qpn) {
    return to_text(packet_of(make_frame(Shape::native, opcode, body, destination)));
}

class EveryFraming : public testing::TestWithParam<Shape> {
protected:
    Frame frame = make_frame(GetParam(), send_only, Buffer(9, 0xaa));
};
INSTANTIATE_TEST_SUITE_P(Dissect, EveryFraming, testing::ValuesIn(all_shapes));

TEST_P(EveryFraming, ReadsTheTransport) {
    const Packet packet = packet_of(frame);
    EXPECT_EQ(packet.icrc, Verdict::ok);
    EXPECT_EQ(packet.bth->destination(), test_qpn);
    EXPECT_EQ(packet.bth->psn(), test_psn);
    EXPECT_EQ(packet.payload_size, 9U);
}

TEST_P(EveryFraming, IgnoresWhatFollowsThePacket) {
    frame.bytes.resize(frame.bytes.size() + 7, 0x55);
    EXPECT_EQ(packet_of(frame).icrc, Verdict::ok);
    EXPECT_EQ(snapped(frame, 7).icrc, Verdict::ok);
}

TEST_P(EveryFraming, CannotVerifyASnappedPacket) {
    const Packet packet = snapped(frame, 3);
    EXPECT_EQ(packet.icrc, Verdict::truncated);
    EXPECT_EQ(packet.payload_size, 9U);
}

TEST_P(EveryFraming, RejectsAWholeFrameThatIsShorterThanItClaims) {
    frame.bytes.resize(frame.bytes.size() - 3);
    const Packet packet = packet_of(frame);
    EXPECT_EQ(packet.icrc, Verdict::bad);
    EXPECT_THAT(to_text(packet), HasSubstr("impossible packet length"));
}

TEST(Dissect, JudgesTheVcrcApartFromTheIcrc) {
    Frame frame = make_frame(Shape::native, send_only, {});
    EXPECT_EQ(packet_of(frame).vcrc, Verdict::ok);
    EXPECT_EQ(snapped(frame, 1).vcrc, Verdict::truncated);

    frame.bytes[0] ^= 0x10;  // the virtual lane
    EXPECT_EQ(packet_of(frame).icrc, Verdict::ok);
    EXPECT_EQ(packet_of(frame).vcrc, Verdict::bad);

    frame.bytes.resize(frame.bytes.size() - vcrc_size);
    EXPECT_EQ(packet_of(frame).vcrc, std::nullopt);
}

TEST(Dissect, DoesNotTakeTheIcrcForAMissingExtensionHeader) {
    const Frame frame = make_frame(Shape::roce_v1, acknowledge, {});
    const Packet packet = packet_of(frame);
    EXPECT_EQ(packet.icrc, Verdict::ok);
    EXPECT_EQ(packet.aeth, nullptr);
    EXPECT_EQ(packet.payload_size, std::nullopt);
}

TEST(Dissect, LooksForIpoibOnlyAtTheStartOfASend) {
    const Ipv4Header ip{.protocol = IpProtocol::icmp, .source = 0x0a000001, .destination = 0x0a000002};
    const Buffer message = join(IpoibHeader{to_wire(EtherType::ipv4)}, ip);
    EXPECT_THAT(text_of(send_only, message), HasSubstr("IPoIB 10.0.0.1 > 10.0.0.2 ICMP"));
    EXPECT_THAT(text_of(send_middle, message), Not(HasSubstr("IPoIB")));
    EXPECT_THAT(text_of(send_only, join(IpoibHeader{to_wire(EtherType::ipv4), 1}, ip)), Not(HasSubstr("IPoIB")));
}

TEST(Text, NamesManagementDatagrams) {
    const MadHeader mad{.management_class = 0x03, .method = 0x81, .status = 0x0300, .attribute = 0x35};
    EXPECT_THAT(text_of(Opcode::ud_send_only, join(Deth{}, mad), general_services_qpn),
                HasSubstr("SA GetResp PathRecord status 0x0300"));
    EXPECT_THAT(text_of(Opcode::ud_send_only, join(Deth{}, mad)), Not(HasSubstr("SA")));
}

TEST(Text, ExplainsSyndromes) {
    EXPECT_THAT(text_of(acknowledge, join(Aeth{0x1f000007})), HasSubstr(" ACK msn 7"));
    EXPECT_THAT(text_of(acknowledge, join(Aeth{0x2c000007})), HasSubstr("RNR NAK (timer code 12)"));
    EXPECT_THAT(text_of(acknowledge, join(Aeth{0x62000007})), HasSubstr("NAK (remote access error)"));
    EXPECT_THAT(text_of(acknowledge, join(Aeth{0x7f000007})), HasSubstr("syndrome 0x7f"));
}

TEST(Text, PutsAPacketOnOneLine) {
    EXPECT_EQ(text_of(write_only, join(Reth{0x1000, 0x42, 4}, Be32{})),
              "InfiniBand lid 2 > 1  RC Write Only qp 0x123456 psn 11259375 pkey 0xffff va 0x1000 rkey 0x42 dma 4 "
              "len 4  icrc ok vcrc ok");
}

TEST(Tally, FailsOnABadCrcButNotOnASnappedPacket) {
    Frame frame = make_frame(Shape::native, send_only, {});
    Tally tally;
    tally.add(OtherTraffic{});
    tally.add(snapped(frame, 3));
    EXPECT_FALSE(tally.has_bad_crc());

    frame.bytes.back() ^= 1;
    tally.add(frame.dissected());
    EXPECT_TRUE(tally.has_bad_crc());
    EXPECT_EQ(tally.summary(),
              "3 frames: 2 transport packets, 1 other; ICRC 1 ok, 1 truncated; VCRC 1 bad, 1 truncated");
}

}  // namespace
}  // namespace isthmus::decoder
