#include "lib/dhcp/relaying.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test {
namespace {

const Envelope envelope{.source = ip("192.0.2.1"), .destination = ip("192.0.2.2")};
const Buffer options = from_hex("63825363 350101 3d03ff0102 ff");

dhcp::Message request() {
    return {{.operation = dhcp::Header::Operation::request, .hardware_type = 32}, options};
}

bool parses(const Buffer& packet) {
    const auto ip = parse_ip_head(packet);
    return ip && dhcp::is_for_server_port(*ip) && dhcp::parse_message(*ip);
}

TEST(DhcpMessage, NoTruncationAndNoFlippedBitPasses) {
    const Buffer whole = dhcp::build_packet(request(), envelope);
    ASSERT_TRUE(parses(whole));
    for (std::size_t size = sizeof(Ipv4Header); size < whole.size(); ++size) {
        EXPECT_FALSE(parses({whole.begin(), whole.begin() + size})) << size;
        Buffer damaged = whole;
        damaged[size] ^= 1U << size % 8;
        EXPECT_FALSE(parses(damaged)) << size;
    }
}

// Some transaction gives a sum of zero, which would say that there is no checksum.
TEST(DhcpMessage, AlwaysHasAChecksum) {
    dhcp::Message message = request();
    for (std::uint32_t transaction = 0; transaction <= 0xffff; ++transaction) {
        message.header.transaction = transaction;
        const Buffer packet = dhcp::build_packet(message, envelope);
        const std::uint16_t checksum = header_at<UdpHeader>(packet, sizeof(Ipv4Header))->checksum.value();
        ASSERT_NE(checksum, 0);
        if (checksum == 0xffff) {
            EXPECT_TRUE(parses(packet));
            return;
        }
    }
    FAIL();
}

TEST(DhcpMessage, ReplyForAGroupMacIsBroadcast) {
    const dhcp::Message reply{{.operation = dhcp::Header::Operation::reply,
                               .hardware_type = 1,
                               .hardware_size = 6,
                               .offered_address = ip("192.0.2.9").ipv4(),
                               .hardware_address = {1, 0x80, 0xc2, 0, 0, 1}}};
    const dhcp::Recipient recipient = dhcp::recipient_of(reply, LinkType::ethernet);
    EXPECT_TRUE(recipient.address.is_limited_broadcast() && !recipient.mac);
}

}  // namespace
}  // namespace isthmus::test
