#include <gmock/gmock.h>

#include <algorithm>

#include "lib/base/bits.hpp"
#include "lib/rping/client.hpp"
#include "lib/rping/server.hpp"

namespace isthmus::rping {
namespace {

using namespace std::chrono_literals;
using rc::Operation;
using testing::HasSubstr;

constexpr Advertisement go_ahead;

std::string error_of(const auto& result) {
    return result ? "no error" : result.error().message;
}

class RpingClient : public testing::Test {
protected:
    /// Plays the server up to its last Send.
    void echo() {
        EXPECT_TRUE(client.on_message(bytes_of(go_ahead), {}).value());
        sink().bytes = source().bytes;
    }
    rc::MemoryRegion& source() const { return *client.regions()[0]; }
    rc::MemoryRegion& sink() const { return *client.regions()[1]; }

    Client client{2, 100, 1};
    Advertisement first = load<Advertisement>(client.start({}).payload.data());
};

TEST_F(RpingClient, OffersOneStringToReadAndOneBufferToWrite) {
    EXPECT_EQ(first.key, source().key);
    EXPECT_EQ(first.size, 100U);
    EXPECT_EQ(std::ranges::find(source().bytes, 0) - source().bytes.begin(), 99);
    EXPECT_TRUE(source().is_readable && !source().is_writable && sink().is_writable && !sink().is_readable);
}

TEST_F(RpingClient, AnIterationWaitsForBothAcknowledgementsAndTheNextHasOtherData) {
    echo();
    const auto earlier = source().bytes;
    EXPECT_FALSE(client.on_message(bytes_of(go_ahead), {}).value());
    EXPECT_FALSE(client.on_acknowledged(1us, {}).value());
    EXPECT_EQ(client.awaited(), "acknowledge a Send");
    EXPECT_TRUE(client.on_acknowledged(2us, Instant{5us}).value());
    EXPECT_NE(source().bytes, earlier);

    echo();
    EXPECT_FALSE(client.on_acknowledged(3us, {}).value());
    EXPECT_FALSE(client.on_acknowledged(4us, {}).value());
    EXPECT_FALSE(client.is_done());
    EXPECT_FALSE(client.on_message(bytes_of(go_ahead), Instant{12us}).value());
    EXPECT_TRUE(client.is_done());
    EXPECT_EQ(client.round_trips().count(), 4);
    EXPECT_EQ(client.iterations().percentile(100), 7us);
}

TEST_F(RpingClient, FindsAChangedByte) {
    echo();
    sink().bytes[99] = 1;
    EXPECT_THAT(error_of(client.on_message(bytes_of(go_ahead), {})), HasSubstr("at byte 99 of 100"));
}

TEST_F(RpingClient, FindsAWriteThatWasLeftOutEvenOfOneByte) {
    client = Client{1, 1, 1};
    client.start({});
    EXPECT_TRUE(client.on_message(bytes_of(go_ahead), {}));
    EXPECT_THAT(error_of(client.on_message(bytes_of(go_ahead), {})), HasSubstr("at byte 0 of 1"));
}

TEST_F(RpingClient, RefusesMessagesOfAnotherSizeOrOutOfTurn) {
    EXPECT_THAT(error_of(client.on_message(bytes_of(go_ahead).first(15), {})), HasSubstr("15 bytes"));
    echo();
    EXPECT_TRUE(client.on_message(bytes_of(go_ahead), {}));
    EXPECT_THAT(error_of(client.on_message(bytes_of(go_ahead), {})), HasSubstr("out of turn"));
}

Result<Request> offer(Server& server, std::uint32_t size) {
    return server.on_message(bytes_of(Advertisement{0x1000, 7, size}));
}

TEST(RpingProtocol, ServerWritesBackWhatItReadAndNoMore) {
    Server server;
    const std::vector<std::uint8_t> data{1, 0, 3};
    EXPECT_EQ(offer(server, 3).value().operation, Operation::read);
    EXPECT_THAT(error_of(offer(server, 3)), HasSubstr("out of turn"));
    EXPECT_EQ(server.on_done(Operation::read, data).value().operation, Operation::send);
    EXPECT_FALSE(server.on_done(Operation::send, {}));
    EXPECT_THAT(error_of(offer(server, 2)), HasSubstr("room for 2 of its 3 bytes"));
    EXPECT_TRUE(std::ranges::equal(offer(server, 1000).value().payload, data));
    EXPECT_THAT(error_of(offer(server, 3)), HasSubstr("out of turn"));
    EXPECT_EQ(server.on_done(Operation::write, {}).value().operation, Operation::send);
    EXPECT_EQ(offer(server, largest_size).value().operation, Operation::read);
}

TEST(RpingProtocol, ServerRefusesImpossibleSizes) {
    Server server;
    EXPECT_THAT(error_of(server.on_message({})), HasSubstr("0 bytes"));
    for (const std::uint32_t size : {0U, largest_size + 1, UINT32_MAX}) {
        EXPECT_THAT(error_of(offer(server, size)), HasSubstr("not from 1 to 65536"));
    }
}

TEST(Distribution, PercentilesAreLessThanOnePercentLowAndExtremesAreExact) {
    constexpr Duration step{12345};
    Distribution times;
    for (int rank = 1000; rank > 0; --rank) {
        times.add(rank * step);
    }
    EXPECT_EQ(times.percentile(0), step);
    EXPECT_EQ(times.percentile(100), 1000 * step);
    for (unsigned percent = 1; percent < 100; ++percent) {
        EXPECT_LE(times.percentile(percent), 10 * percent * step);
        EXPECT_GT(times.percentile(percent), 9.9 * percent * step);
    }
}

TEST(Distribution, OneSampleIsEveryPercentile) {
    Distribution times;
    times.add(Duration{1234567});
    for (const unsigned percent : {0, 50, 100}) {
        EXPECT_EQ(times.percentile(percent), Duration{1234567});
    }
}

}  // namespace
}  // namespace isthmus::rping
