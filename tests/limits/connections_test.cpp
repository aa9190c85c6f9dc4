// The buffers and times of reliable connections in software: docs/reliable-transport.md.
#include "tests/limits/peer.hpp"

namespace isthmus::simulation::connections_test {
namespace {

class ConnectionLimits : public testing::Test {
protected:
    /// So many messages of one buffer are queued for the peer, and the next is not.
    void expect_room_for(const ScriptedPeer& peer, unsigned count) {
        const std::uint64_t before = site.dropped(Drop::connection_queue_full);
        queue(peer, count);
        EXPECT_EQ(site.dropped(Drop::connection_queue_full), before);
        queue(peer, 1);
        EXPECT_EQ(site.dropped(Drop::connection_queue_full), before + 1);
    }

    void queue(const ScriptedPeer& peer, unsigned count) {
        const Buffer packet = udp_packet(ip("198.18.0.2"), peer.address());
        for (; count != 0; --count) {
            site.receive_on_lan(packet, {});
        }
    }

    /// Returns when the first began, which is well before the others.
    Instant begin_messages(unsigned count) {
        const Instant start = site.time.now();
        peers[0].begin_message();
        site.time.run_for(10ms);
        std::for_each_n(peers.begin() + 1, count - 1, std::mem_fn(&ScriptedPeer::begin_message));
        return start;
    }

    void expect_first_to_end_after(Instant deadline) {
        site.run_until(deadline);
        EXPECT_EQ(site.dropped(Drop::connection_lost), 0U);
        site.run_until(deadline + 1ms);
        EXPECT_EQ(site.dropped(Drop::connection_lost), 1U);
        site.time.run_for(1ms);
        EXPECT_TRUE(peers[0].is_disconnected());
    }

    Site site{ScriptedPeer::configuration(66)};
    std::vector<ScriptedPeer> peers = ScriptedPeer::connected(site, 66);
};

TEST_F(ConnectionLimits, UnacknowledgedBuffers) {
    expect_room_for(peers[0], 1024);
    for (unsigned number = 1; number < 64; ++number) {
        expect_room_for(peers[number], 16);
    }
    // So that it is not its own share that stops the last.
    queue(peers[64], 1);
    expect_room_for(peers[65], 2048 - 1024 - 63 * 16 - 1);
    peers[0].answer(rc::Syndrome::ack, 2);
    expect_room_for(peers[65], 1);
    expect_room_for(peers[64], 2);
}

TEST_F(ConnectionLimits, AShareShrinksOnceHalfTheBuffersAreInUse) {
    queue(peers[0], 1000);
    expect_room_for(peers[1], 24);
    peers[0].answer(rc::Syndrome::ack, 99);
    expect_room_for(peers[1], 100);
}

TEST_F(ConnectionLimits, MessagesThatHaveBegunToArrive) {
    begin_messages(64);
    EXPECT_EQ(site.dropped(Drop::receiver_not_ready), 0U);
    ScriptedPeer& late = peers[64];
    late.begin_message();
    EXPECT_EQ(site.dropped(Drop::receiver_not_ready), 1U);
    EXPECT_EQ(static_cast<unsigned>(late.received().at(0).syndrome) & 0xe0, 0x20U);  // an RNR NAK

    peers[0].end_message();
    late.send(udp_packet(late.address(), ip("198.18.0.2"), 2900));
    EXPECT_EQ(site.dropped(Drop::receiver_not_ready), 1U);
    EXPECT_EQ(site.sent[Site::lan].size(), 2U);  // its fragments
}

TEST_F(ConnectionLimits, AMessageHasThirtySecondsToArrive) {
    expect_first_to_end_after(begin_messages(56) + 30s);
}

TEST_F(ConnectionLimits, AMessageHasOneSecondWhileTheRoomIsNearlyFull) {
    expect_first_to_end_after(begin_messages(57) + 1s);
    // That has made room, so the others may take their time.
    site.time.run_for(2s);
    EXPECT_EQ(site.dropped(Drop::connection_lost), 1U);
}

TEST_F(ConnectionLimits, RnrNaksAreBorneForTenSecondsWithoutProgress) {
    constexpr rc::Syndrome not_ready{0x21};  // with the shortest pause
    ScriptedPeer& peer = peers[0];
    queue(peer, 2);
    peer.answer(not_ready, 0);
    site.time.run_for(9s);

    const Instant progress = site.time.now();
    peer.answer(not_ready, 1);
    site.run_until(progress + 10s);
    peer.answer(not_ready, 1);
    EXPECT_EQ(site.dropped(Drop::connection_lost), 0U);
    peer.answer(not_ready, 1);
    EXPECT_EQ(site.dropped(Drop::connection_lost), 1U);
    EXPECT_TRUE(peer.is_disconnected());
}

}  // namespace
}  // namespace isthmus::simulation::connections_test
