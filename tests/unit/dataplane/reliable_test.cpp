// Reliable connections on the software RoCE port, whose wire is looped back to it.
#include <numeric>

#include "dataplane/worker/worker.hpp"
#include "lib/rc/header.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

constexpr std::size_t bth_offset = 14 + 20 + 8;

/// The second worker owns the fabric and its connections, so that messages from the LAN are handed over.
class Reliable : public Rig {
protected:
    struct Ends {
        std::unique_ptr<ReliablePair> near;
        std::unique_ptr<ReliablePair> far;
    };

    Reliable() : Rig(1) { add_lan_host(2, 4000); }

    void TearDown() override {
        settle([&] {
            return lan.port().device().pool().in_use() + fabric.port().device().pool().in_use() +
                       dataplane.channel().pool().in_use() ==
                   0;
        });
        Rig::TearDown();
    }

    Ends connect(std::uint32_t context, std::uint16_t mtu = 1024,
                 const std::shared_ptr<rc::MemoryRegion>& memory = nullptr) {
        ReliablePair::Settings settings{context, default_pkey, 65524};
        Ends ends{roce.create_reliable_pair(settings).value()};
        settings.regions.assign(memory ? 1 : 0, memory);
        ends.far = roce.create_reliable_pair(settings).value();
        const AddressVector self{.entry = main_index, .gid = main.key.gid, .mac = main.key.mac, .hop_limit = 64};
        const Psn first{0xfffffe};
        EXPECT_TRUE(ends.near->connect(self, {ends.far->qpn(), first, first, mtu, 12, 7, 7, 1, 1}));
        EXPECT_TRUE(ends.far->connect(self, {ends.near->qpn(), first, first, mtu, 12, 7, 7, 1, 1}));
        return ends;
    }

    /// Packets from the LAN for 198.18.1.2 go by this pair.
    void send_by(ReliablePair& pair) {
        dataplane.tables().endpoints.publish(Destination::neighbor(ib0, Be32{0xc6120102}),
                                             ipoib.make_endpoint(ib0, pair.create_address_handle(), 65520));
    }
    void post(ReliablePair& pair, Bytes packet) {
        dataplane.channel().post_send(roce, pair.create_address_handle(), with_ipoib_header(packet));
    }

    /// Loops the wire back until `is_done`. The filter may change a frame, and drops it by returning false.
    void settle(const std::function<bool()>& is_done, const std::function<bool(Buffer&)>& filter = nullptr) {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{20};
        do {
            const std::size_t allocations = heap_allocations();
            run();
            ASSERT_EQ(heap_allocations(), allocations);
            for (Buffer& frame : fabric.take()) {
                if (!filter || filter(frame)) {
                    fabric.inject(frame);
                }
            }
            std::ranges::move(lan.take(), std::back_inserter(on_lan));
            read_events();
            dataplane.tables().reclaimer.collect();
            roce.poll_connection_news();
            ASSERT_LT(std::chrono::steady_clock::now(), deadline);
        } while (!is_done());
    }

    void read_events() {
        dataplane.channel().receive([&](const Event& event) {
            if (const auto* changed = std::get_if<event::ConnectionChanged>(&event)) {
                news.emplace_back(changed->news.qpn, changed->news.failure);
            } else {
                const Buffer bytes = copy_from_mbuf(OwnedMbuf{std::get<event::WorkDone>(event).mbuf}.get());
                results.emplace_back(load<WorkResult>(bytes.data()),
                                     Buffer(bytes.begin() + sizeof(WorkResult), bytes.end()));
            }
        });
    }

    static const Bth& bth_of(const Buffer& frame) { return *header_at<Bth>(frame, bth_offset); }

    std::vector<Buffer> on_lan;
    std::vector<std::pair<Qpn, std::optional<rc::Failure>>> news;
    std::vector<std::pair<WorkResult, Buffer>> results;
};

TEST_F(Reliable, MessagesSurviveLossAndKeepTheirOrder) {
    const Ends ends = connect(static_cast<std::uint32_t>(ib0));
    for (std::uint8_t mark = 0; mark < 100; ++mark) {
        post(*ends.near, udp("198.18.0.2", mark, 21 + 39 * mark));
    }
    unsigned frames = 0;
    settle([&] { return ends.near->statistics().tx_messages == 100; }, [&](Buffer&) { return ++frames % 97 != 0; });
    ASSERT_THAT(on_lan, SizeIs(100));
    for (std::uint8_t mark = 0; mark < 100; ++mark) {
        EXPECT_EQ(Buffer(on_lan[mark].begin() + 34, on_lan[mark].end()), Buffer(1 + 39 * mark, mark));
    }
    EXPECT_GT(ends.near->statistics().retransmissions, 0U);
    EXPECT_THAT(news, ElementsAre(std::pair{ends.far->qpn(), std::optional<rc::Failure>{}}));
}

TEST_F(Reliable, PacketsShareTheMessagesBufferAndABurstGetsOneAck) {
    const Ends ends = connect(static_cast<std::uint32_t>(ib0));
    send_by(*ends.near);
    const rte_mbuf* const original = lan.inject(from_lan(udp("198.18.1.2", 1, 3000)));
    run();
    const std::vector<OwnedMbuf> frames = fabric.take_mbufs();
    ASSERT_THAT(frames, SizeIs(3));
    for (const OwnedMbuf& frame : frames) {
        EXPECT_EQ(frame->next->buf_addr, original->buf_addr);
    }
    for (std::uint8_t mark = 0; mark < 10; ++mark) {
        post(*ends.far, udp("198.18.0.2", mark));
    }
    run();
    for (const Buffer& frame : fabric.take()) {
        fabric.inject(frame);
    }
    run();
    EXPECT_EQ(std::ranges::count(fabric.take(), Opcode{0x11}, [](const Buffer& frame) { return bth_of(frame).opcode; }),
              1);
}

TEST_F(Reliable, TrafficChangesItsPairWithoutLossOrReordering) {
    const Ends earlier = connect(static_cast<std::uint32_t>(ib0));
    const Ends later = connect(static_cast<std::uint32_t>(ib0));
    post(*earlier.near, udp("198.18.0.2", 1));
    later.near->follow(*earlier.near);
    post(*later.near, udp("198.18.0.2", 2));
    bool is_first = true;
    settle([&] { return on_lan.size() == 2; }, [&](Buffer&) { return !std::exchange(is_first, false); });
    EXPECT_EQ(on_lan[0].back(), 1);
    EXPECT_EQ(on_lan[1].back(), 2);
}

TEST_F(Reliable, ControlWritesReadsAndSendsWithImmediates) {
    const auto memory = std::make_shared<rc::MemoryRegion>(rc::MemoryRegion{0x1000, 7, true, true, Buffer(65536)});
    const Ends ends = connect(ReliablePair::for_control, 256, memory);
    Buffer data(65524);
    std::iota(data.begin(), data.end(), 0);
    ASSERT_TRUE(ends.near->post({rc::Operation::write, 0xabcd, 0x1003, 7}, data));
    ASSERT_TRUE(ends.near->post({rc::Operation::read, std::nullopt, 0x1003, 7, 65524}, {}));
    ASSERT_TRUE(ends.near->post({rc::Operation::send, 0x1234}, data));
    settle([&] { return dataplane.dropped(Drop::receiver_not_ready) >= 2; });
    EXPECT_THAT(results, IsEmpty());
    ends.far->add_receives(2);
    settle([&] { return results.size() == 5; });
    const auto count = [&](rc::Operation operation, bool is_arrival, std::optional<std::uint32_t> immediate,
                           const Buffer& bytes) {
        return std::ranges::count_if(results, [&](const auto& result) {
            return std::tie(result.first.operation, result.first.is_arrival, result.first.immediate, result.second) ==
                   std::tie(operation, is_arrival, immediate, bytes);
        });
    };
    EXPECT_EQ(count(rc::Operation::write, true, 0xabcd, {}), 1);
    EXPECT_EQ(count(rc::Operation::read, false, std::nullopt, data), 1);
    EXPECT_EQ(count(rc::Operation::send, true, 0x1234, data), 1);

    const Buffer before = memory->bytes;
    ASSERT_TRUE(ends.near->post({rc::Operation::write, std::nullopt, 0x1000 + 13, 7}, data));
    settle([&] { return news.size() == 3; });
    EXPECT_EQ(news[1], std::pair(ends.far->qpn(), std::optional{rc::Failure::access_violation}));
    EXPECT_EQ(news[2], std::pair(ends.near->qpn(), std::optional{rc::Failure::refused_access}));
    EXPECT_EQ(memory->bytes, before);
}

TEST_F(Reliable, ASilentPeerEndsInARetryErrorAndEachMessageIsCounted) {
    const Ends ends = connect(static_cast<std::uint32_t>(ib0));
    send_by(*ends.near);
    for (std::uint8_t mark = 0; mark < 200; ++mark) {
        lan.inject(from_lan(udp("198.18.1.2", mark)));
    }
    settle([&] { return !news.empty(); }, [](Buffer&) { return false; });
    EXPECT_THAT(news, ElementsAre(std::pair{ends.near->qpn(), std::optional{rc::Failure::retries_exceeded}}));
    lan.inject(from_lan(udp("198.18.1.2", 0)));
    run();
    EXPECT_EQ(dataplane.dropped(Drop::connection_lost), 201U);
}

TEST_F(Reliable, APairThatGoesInMidMessageGivesItsBuffersBack) {
    Ends ends = connect(static_cast<std::uint32_t>(ib0));
    send_by(*ends.near);
    lan.inject(from_lan(udp("198.18.1.2", 1, 3000)));
    settle([&] { return ends.far->statistics().rx_bytes == 2048; },
           [](Buffer& frame) { return bth_of(frame).opcode != Opcode{2}; });
    ends = {};
    settle([&] { return dataplane.dropped(Drop::connection_lost) == 2; });
}

TEST_F(Reliable, OnlyAMarkedRequestGetsACnp) {
    const Ends ends = connect(static_cast<std::uint32_t>(ib0));
    post(*ends.near, udp("198.18.0.2", 1));
    const auto mark = [](Buffer& frame) {
        auto& ip = *reinterpret_cast<Ipv4Header*>(&frame[14]);
        EXPECT_EQ(ip.tos & 3, 2);
        ip.tos |= 3;
        set_checksum(ip);
        return true;
    };
    settle([&] { return ends.near->statistics().rx_cnps != 0; }, mark);
    settle([&] { return ends.near->statistics().tx_messages == 1 && ends.near->statistics().rate_limit == 0; }, mark);
    EXPECT_EQ(ends.far->statistics().tx_cnps, ends.near->statistics().rx_cnps);
    EXPECT_EQ(ends.near->statistics().tx_cnps, 0U);  // though the ACK and the CNP were marked too
}

}  // namespace
}  // namespace isthmus::test
