// Packets that wait for a path, a neighbour or their other fragments: docs/architecture.md.
#include "lib/neighbor/arp.hpp"
#include "lib/net/checksum.hpp"
#include "tests/limits/peer.hpp"

namespace isthmus::simulation::queues_test {
namespace {

class PathLimits : public testing::Test {
protected:
    PathLimits() { site.withheld.emplace(); }

    /// The gateway's replies need the path to the port.
    void ask_for_address(unsigned port, unsigned count) {
        const Buffer request = build_arp({.sender_link = IpoibAddress{Site::qpn.value, SubnetManager::gid_of(port)},
                                          .sender = ip("198.19.1.0", port),
                                          .target = ip("198.19.0.1")});
        const Buffer transport = datagram(Site::qpn, Site::qpn, Qkey{0xb1b},
                                          join({bytes_of(IpoibHeader{to_wire(EtherType::arp)}), request}));
        for (; count != 0; --count) {
            site.receive_from(port, transport);
        }
    }

    /// So many replies wait, one more for the port does not, and all go once the paths are known.
    void expect_full_with(std::size_t count, unsigned port) {
        EXPECT_EQ(site.dropped(Drop::hold_queue_full), 0U);
        ask_for_address(port, 1);
        EXPECT_EQ(site.dropped(Drop::hold_queue_full), 1U);
        EXPECT_EQ(site.sent[Site::fabric].size(), 0U);
        site.release_answers();
        site.time.run_for(100ms);
        EXPECT_EQ(site.sent[Site::fabric].size(), count);
        ask_for_address(port + 1, 1);
        site.time.run_for(100ms);
        EXPECT_EQ(site.sent[Site::fabric].size(), count + 1);
    }

    Site site{Site::on_infiniband()};
};

TEST_F(PathLimits, OwnPacketsForOnePath) {
    ask_for_address(1, 8);
    expect_full_with(8, 1);
}

TEST_F(PathLimits, OwnPacketsInAll) {
    for (unsigned port = 1; port <= 4096 / 8; ++port) {
        ask_for_address(port, 8);
    }
    expect_full_with(4096, 513);
}

/// Only a connection's messages are long enough chains to reach these limits before those on packets.
class ChainLimits : public testing::Test {
protected:
    /// Of an IP packet whose message ends with too much to be copied into the buffer before.
    static std::size_t size_for(unsigned buffers) {
        return buffers * ScriptedPeer::path_mtu - 512 - sizeof(IpoibHeader);
    }

    /// Sends the gateway a datagram in two fragments, the first of so many buffers. Tells whether it is answered.
    bool is_reassembled(unsigned buffers) {
        const std::size_t split = size_for(buffers);
        const Buffer whole = udp_packet(peer.address(), ip("198.19.0.1"), split + 8);
        ++identification;
        site.sent = {};
        send_fragment(whole, sizeof(Ipv4Header), split);
        send_fragment(whole, split, whole.size());
        return std::ranges::count(peer.received(), rc::Header::Kind::send, &rc::Header::kind) == 1;
    }

    void send_fragment(Bytes whole, std::size_t from, std::size_t to) {
        auto header = load<Ipv4Header>(whole.data());
        header.total_length = sizeof header + to - from;
        header.identification = identification;
        header.fragment = (from - sizeof header) / 8 | (to == whole.size() ? 0 : Ipv4Header::more_fragments);
        header.checksum = 0;
        header.checksum = Checksum{}.add(bytes_of(header)).field();
        peer.send(join({bytes_of(header), whole.subspan(from, to - from)}));
    }

    Site site{ScriptedPeer::configuration(1)};
    ScriptedPeer peer = ScriptedPeer::connected(site, 1).front();
    std::uint16_t identification = 0;
};

TEST_F(ChainLimits, BuffersHeldForOneDestination) {
    const auto send_to = [&](const char* host, unsigned buffers) {
        peer.send(udp_packet(peer.address(), ip(host), size_for(buffers)));
    };
    for (int count = 0; count < 512 / 32; ++count) {
        send_to("198.18.0.3", 32);
    }
    EXPECT_EQ(site.dropped(Drop::hold_queue_full), 0U);
    send_to("198.18.0.3", 1);
    EXPECT_EQ(site.dropped(Drop::hold_queue_full), 1U);

    site.time.run_for(4s);
    EXPECT_EQ(site.dropped(Drop::unresolved), 16U);
    send_to("198.18.0.3", 32);
    EXPECT_EQ(site.machine.gateway().dataplane().held_packets(0), 1U);
}

TEST_F(ChainLimits, BuffersOfFragmentsInTwoSeconds) {
    const Instant start = site.time.now();
    // The first buffer of a fragment is not counted.
    for (int count = 0; count < 512 / 16; ++count) {
        ASSERT_TRUE(is_reassembled(1 + 16));
    }
    EXPECT_EQ(site.dropped(Drop::reassembly_failed), 0U);
    EXPECT_FALSE(is_reassembled(1 + 1));
    EXPECT_EQ(site.dropped(Drop::reassembly_failed), 1U);
    EXPECT_TRUE(is_reassembled(1));

    site.run_until(start + 1990ms);
    EXPECT_FALSE(is_reassembled(1 + 1));
    site.run_until(start + 2010ms);
    EXPECT_TRUE(is_reassembled(1 + 1));
}

}  // namespace
}  // namespace isthmus::simulation::queues_test
