#include "lib/ib/opcodes.hpp"

#include <gtest/gtest.h>

namespace isthmus {
namespace {

Opcode opcode(std::uint8_t code) {
    return std::bit_cast<Opcode>(code);
}

Extensions extensions_of(std::uint8_t code) {
    return find_opcode(opcode(code))->extensions;
}

TEST(Opcodes, AreNamedByServiceAndOperation) {
    EXPECT_EQ(to_string(Opcode::ud_send_only), "UD Send Only");
    EXPECT_EQ(to_string(opcode(0x2a)), "UC Write Only");
    EXPECT_EQ(to_string(opcode(0x81)), "Congestion Notification");
    EXPECT_EQ(to_string(opcode(0xff)), "Unknown 0xff");
}

TEST(Opcodes, AServiceHasOnlyItsOwnOperations) {
    EXPECT_EQ(find_opcode(opcode(0x15)), nullptr) << "RC has no Resync";
    EXPECT_EQ(find_opcode(opcode(0x2c)), nullptr) << "UC has no Read";
    EXPECT_EQ(find_opcode(opcode(0x60)), nullptr) << "a datagram is one packet";
}

TEST(Opcodes, ExtensionHeadersStandInWireOrder) {
    const Extensions write_with_immediate = extensions_of(0x0b);
    EXPECT_EQ(write_with_immediate.offset_of(Extension::reth), 0U);
    EXPECT_EQ(write_with_immediate.offset_of(Extension::immediate), 16U);
    EXPECT_EQ(write_with_immediate.offset_of(Extension::aeth), std::nullopt);
    EXPECT_EQ(write_with_immediate.size(), 20U);

    EXPECT_EQ(extensions_of(0x12).offset_of(Extension::atomic_ack_eth), 4U);
    EXPECT_EQ(extensions_of(0x1c).offset_of(Extension::reth), 4U);
    EXPECT_EQ(extensions_of(0x65).offset_of(Extension::immediate), 8U);
}

TEST(Opcodes, RequestsAndResponsesDifferInTheirServicesHeaders) {
    EXPECT_EQ(extensions_of(0x4a).offset_of(Extension::reth), 12U) << "RD Write Only";
    EXPECT_EQ(extensions_of(0x51).offset_of(Extension::aeth), 4U) << "RD Acknowledge";
    EXPECT_EQ(extensions_of(0xaa).offset_of(Extension::reth), 4U) << "XRC Write Only";
    EXPECT_EQ(extensions_of(0xb1).offset_of(Extension::aeth), 0U) << "XRC Acknowledge";
}

}  // namespace
}  // namespace isthmus
