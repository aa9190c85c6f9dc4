// A verbs port's reliable connections, on the stand-in adapter.
#include <thread>

#include "tests/unit/dataplane/verbs_rig.hpp"

namespace isthmus::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr std::size_t largest = 65524;
constexpr std::size_t shared_receives = 256;
const Mad cm_datagram{.management_class = ManagementClass::connection, .class_version = 2, .method = 3};

class VerbsConnections : public VerbsRig {
protected:
    struct Connected {
        std::unique_ptr<ReliablePair> pair;
        std::unique_ptr<AddressHandle> handle;
        stand_in::Pair* hardware = nullptr;
    };

    explicit VerbsConnections(LinkLayer link_layer = LinkLayer::infiniband) : VerbsRig(link_layer) {
        settings.reliable.ipoib_pairs = 16;
    }

    Result<std::unique_ptr<ReliablePair>> create() {
        return port->create_reliable_pair({static_cast<std::uint32_t>(ib0), default_pkey, largest});
    }
    Connected begin_connecting() {
        Connected made{create().value(), nullptr, adapter.pairs.back()};
        EXPECT_TRUE(made.pair->connect(peer_address(), {{0x77}, {5}, {6}, 2048, 14, 7, 3}));
        made.handle = made.pair->create_address_handle();
        return made;
    }
    /// A datagram for the peer leaves after what was asked before it.
    std::vector<stand_in::ManagementDatagram> await_errands() {
        EXPECT_TRUE(port->send_mad(peer_address(), cm_datagram, default_pkey));
        std::vector<stand_in::ManagementDatagram> sent;
        EXPECT_TRUE(step_until([&] {
            const std::scoped_lock lock{adapter.mutex};
            sent.swap(adapter.sent_mads);
            return !sent.empty();
        }));
        supervise();
        return sent;
    }
    Connected connect() {
        Connected made = begin_connecting();
        await_errands();
        return made;
    }

    static Buffer pattern(std::size_t size) {
        Buffer bytes(size);
        std::ranges::generate(bytes, [next = 0U]() mutable { return next++ % 251; });
        return bytes;
    }
    void send(const Connected& on, Bytes message, std::size_t count = 1, std::size_t worker = 0) {
        for (; count != 0; --count) {
            SendRequest request{copy_to_mbuf(message, port->pool().get()).release(), on.handle.get()};
            port->post_send(dataplane.worker(worker), {&request, 1});
        }
    }
    /// The first byte of each.
    std::vector<int> acknowledge() {
        run();
        std::vector<int> marks;
        for (const stand_in::Datagram& sent : adapter.transmit()) {
            marks.push_back(sent.payload.front());
        }
        run();
        return marks;
    }
    std::vector<ConnectionNews> news() {
        run();
        supervise();
        std::vector<ConnectionNews> all;
        for (const event::ConnectionChanged& changed : only<event::ConnectionChanged>(take_events())) {
            all.push_back(changed.news);
        }
        while (const auto next = port->poll_connection_news()) {
            all.push_back(*next);
        }
        return all;
    }
    std::uint64_t dropped(Drop reason) { return dataplane.worker(0).counters().drops.get(reason); }
};

TEST_F(VerbsConnections, WithoutConnectedModeNothingIsClaimed) {
    settings.reliable.ipoib_pairs = 0;
    start();
    EXPECT_FALSE(port->check_connectable());
    EXPECT_EQ(adapter.connection_manager, -1);
    EXPECT_EQ(port->pool().in_use(), settings.queue_depth());
}

TEST_F(VerbsConnections, AnotherManagerLeavesDatagramMode) {
    adapter.has_connection_manager = true;
    start();
    EXPECT_THAT(port->check_connectable().error().message, HasSubstr("ib_cm"));
    EXPECT_FALSE(create());
    EXPECT_FALSE(port->send_mad(peer_address(), cm_datagram, default_pkey));
    EXPECT_EQ(port->pool().in_use(), settings.queue_depth());
    expect_forwarding();
}

TEST_F(VerbsConnections, MessagesAreScatteredAndGatheredWithoutCopies) {
    start();
    const Connected remote = connect();
    const ibv_qp_attr& made = remote.hardware->connection;
    EXPECT_THAT((std::array<unsigned, 5>{made.dest_qp_num, made.sq_psn, made.rq_psn, made.path_mtu, made.ah_attr.dlid}),
                ElementsAre(0x77, 5, 6, IBV_MTU_2048, 9));
    const unsigned at_rest = port->pool().in_use();
    for (const std::size_t size : {largest, 100UL, 4096UL, 4097UL}) {
        const std::uint8_t* const place = adapter.deliver_message(*remote.hardware, pattern(size));
        Burst<Completion> arrived;
        const std::size_t allocations = heap_allocations();
        port->poll(dataplane.worker(0), arrived);
        ASSERT_EQ(arrived.size(), 1U);
        EXPECT_EQ(arrived[0].context, static_cast<std::uint32_t>(ib0));
        EXPECT_EQ(data_of(arrived[0].mbuf), place);
        SendRequest back{arrived[0].mbuf, remote.handle.get()};
        port->post_send(dataplane.worker(0), {&back, 1});
        EXPECT_EQ(heap_allocations(), allocations);
        EXPECT_EQ(port->pool().in_use(), at_rest + (size + 4095) / 4096);
        const stand_in::Datagram sent = adapter.transmit().at(0);
        EXPECT_EQ(sent.payload, pattern(size));
        EXPECT_EQ(sent.segments.front().addr, reinterpret_cast<std::uintptr_t>(place));
        run();
    }
    EXPECT_THAT(news(), ElementsAre(FieldsAre(remote.pair->qpn(), std::nullopt)));
    EXPECT_EQ(remote.pair->statistics().tx_bytes, largest + 100 + 4096 + 4097);
    EXPECT_EQ(remote.pair->statistics().rx_messages, 4U);
}

TEST_F(VerbsConnections, TooFewSegmentsLeaveDatagramMode) {
    adapter.most_segments = 15;
    start();
    EXPECT_THAT(port->check_connectable().error().message, HasSubstr("at most 15 segments"));
    EXPECT_EQ(adapter.connection_manager, -1);
    expect_forwarding();
}

TEST_F(VerbsConnections, AChainOfTooManySegmentsIsCopied) {
    start();
    const Connected remote = connect();
    SendRequest request{copy_to_mbuf(pattern(largest), dataplane.spare_pool().get()).release(), remote.handle.get()};
    ASSERT_GT(request.mbuf->nb_segs, adapter.most_segments);
    port->post_send(dataplane.worker(0), {&request, 1});
    EXPECT_EQ(adapter.transmit().at(0).payload, pattern(largest));
}

TEST_F(VerbsConnections, SendsWaitWhileTheKernelResolves) {
    start();
    std::unique_lock resolving{adapter.resolving};
    const Connected remote = begin_connecting();
    send(remote, Buffer{1});
    send(remote, Buffer{2}, 1, 1);
    EXPECT_THAT(acknowledge(), IsEmpty());
    resolving.unlock();
    await_errands();
    EXPECT_THAT(acknowledge(), ElementsAre(1, 2));
    EXPECT_EQ(adapter.doorbells, 1U);

    adapter.connect_error = ETIMEDOUT;
    const Connected silent = connect();
    EXPECT_THAT(news(), ElementsAre(FieldsAre(silent.pair->qpn(), rc::Failure::adapter)));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("does not answer")));
}

TEST_F(VerbsConnections, DatagramsThatWaitForOnePeerAreLimited) {
    start();
    std::unique_lock resolving{adapter.resolving};
    const Connected remote = begin_connecting();
    AddressVector to = peer_address();
    const auto is_taken = [&] { return port->send_mad(to, cm_datagram, default_pkey).has_value(); };
    for (int count = 0; count < 4095; ++count) {
        ASSERT_TRUE(is_taken());
    }
    ASSERT_TRUE(step_until(is_taken));  // the call that they wait for has a place too, until its thread begins
    const Result<> refused = port->send_mad(to, cm_datagram, default_pkey);
    ASSERT_FALSE(refused);
    EXPECT_THAT(refused.error().message, HasSubstr("too many"));
    to.lid = {10};
    EXPECT_TRUE(is_taken());

    to = peer_address();
    resolving.unlock();
    EXPECT_TRUE(step_until(is_taken));
}

TEST_F(VerbsConnections, TrafficMovesToAnotherPairAndBackInOrder) {
    start();
    const Connected second = connect();
    const Connected first = connect();
    send(first, Buffer{1});
    second.pair->follow(*first.pair);
    send(second, Buffer{2});
    first.pair->follow(*second.pair);
    send(first, Buffer{3});
    for (const int mark : {1, 2, 3}) {
        EXPECT_THAT(acknowledge(), ElementsAre(mark));
    }
}

TEST_F(VerbsConnections, DeadPeersStarveNobody) {
    start();
    const unsigned at_rest = port->pool().in_use();
    std::vector<Connected> dead;
    for (unsigned count = 0; count < 50; ++count) {
        send(dead.emplace_back(connect()), pattern(largest), 128);
    }
    EXPECT_GT(dropped(Drop::connection_queue_full), 0U);
    EXPECT_LE(port->pool().in_use(), at_rest + ReliableSettings::queued_buffers);
    const Connected alive = connect();
    send(alive, pattern(largest));
    EXPECT_THAT(alive.hardware->sends, SizeIs(1));
    reclaimer.retire(std::move(dead.front().handle));
    reclaimer.collect();
    EXPECT_TRUE(reclaimer.is_empty());
}

TEST_F(VerbsConnections, EachFailureIsToldOnceWithItsCause) {
    start();
    const Connected sender = connect();
    send(sender, Buffer{1}, 100);
    adapter.fail_send(*sender.hardware, IBV_WC_RETRY_EXC_ERR);
    EXPECT_THAT(news(), ElementsAre(FieldsAre(sender.pair->qpn(), rc::Failure::retries_exceeded)));
    EXPECT_EQ(dropped(Drop::connection_lost), 100U);
    adapter.raise(IBV_EVENT_QP_FATAL, sender.hardware);

    const Connected receiver = connect();
    adapter.deliver_message(*receiver.hardware, pattern(70'000));
    EXPECT_THAT(news(), ElementsAre(FieldsAre(receiver.pair->qpn(), rc::Failure::invalid_request)));

    const Connected violated = connect();
    adapter.raise(IBV_EVENT_QP_ACCESS_ERR, violated.hardware);
    EXPECT_THAT(news(), ElementsAre(FieldsAre(violated.pair->qpn(), rc::Failure::access_violation)));

    const Connected moved = connect();
    adapter.pkeys = {0x8001, 0xffff};
    adapter.raise(IBV_EVENT_PKEY_CHANGE);
    EXPECT_THAT(news(), ElementsAre(FieldsAre(moved.pair->qpn(), rc::Failure::adapter)));
}

TEST_F(VerbsConnections, NewsBeyondTheRateLimitIsNotLost) {
    start();
    std::vector<Connected> peers(200);
    std::ranges::generate(peers, [&] { return connect(); });
    for (const Connected& each : peers) {
        adapter.deliver_message(*each.hardware, {});
    }
    std::size_t count = 0;
    EXPECT_TRUE(step_until([&] { return (count += news().size()) >= peers.size(); }));
    EXPECT_EQ(count, peers.size());
}

TEST_F(VerbsConnections, TeardownGivesBackEveryBufferAndReceive) {
    start();
    const unsigned at_rest = port->pool().in_use();
    Connected busy = connect();
    const auto& shared = *static_cast<stand_in::SharedQueue*>(busy.hardware->srq);
    Connected refused = connect();
    adapter.refuses_send_after = 0;
    send(refused, Buffer{1});
    send(busy, pattern(5000), 100);
    adapter.deliver_message(*busy.hardware, pattern(5000));
    adapter.begin_message(*busy.hardware);
    busy.pair.reset();
    refused.pair.reset();
    begin_connecting();
    EXPECT_TRUE(create());
    // However long the worker takes, no queue pair goes before it has polled.
    for (const Instant limit = std::chrono::steady_clock::now() + std::chrono::milliseconds{600};
         std::chrono::steady_clock::now() < limit; std::this_thread::yield()) {
        supervise();
    }
    ASSERT_TRUE(step_until([&] { return adapter.pairs.size() == 1 && port->pool().in_use() == at_rest; }));
    EXPECT_THAT(shared.receives, SizeIs(shared_receives));
    const std::uint64_t before = dropped(Drop::not_connected);
    send(busy, Buffer{1});
    EXPECT_EQ(dropped(Drop::not_connected), before + 1);
}

TEST_F(VerbsConnections, ALostDeviceFailsThemAllAndComesBack) {
    start();
    const Connected old = connect();
    send(old, pattern(5000), 100);
    adapter.begin_message(*old.hardware);
    adapter.raise(IBV_EVENT_DEVICE_FATAL);
    EXPECT_THAT(news(), ElementsAre(FieldsAre(old.pair->qpn(), rc::Failure::adapter)));
    EXPECT_FALSE(create());
    adapter.has_connection_manager = true;
    ASSERT_TRUE(step_until([&] { return port->check_active().has_value(); }));
    EXPECT_FALSE(port->check_connectable());
    adapter.has_connection_manager = false;
    ASSERT_TRUE(step_until([&] { return port->check_connectable().has_value(); }));
    EXPECT_EQ(port->pool().in_use(), shared_receives * 16);
    const Connected fresh = connect();
    send(old, Buffer{1});
    send(fresh, Buffer{2});
    EXPECT_THAT(acknowledge(), ElementsAre(2));
}

TEST_F(VerbsConnections, DatagramsKeepTheirPartitionAndOutlastADuplicate) {
    adapter.pkeys = {0x8001, 0xffff};
    start();
    adapter.duplicate_mads = 2;
    const ib_mad_addr sent = await_errands().at(0).address;
    EXPECT_THAT((std::array<int, 3>{be16toh(sent.lid), sent.pkey_index, sent.grh_present}), ElementsAre(9, 1, 0));
    adapter.arriving_mads.push_back({{.lid = htobe16(7), .sl = 3}, cm_datagram});
    EXPECT_THAT(port->receive_mad().value().origin,
                FieldsAre(peer_address().entry, adapter.gid, Lid{7}, Pkey{0x8001}, 3, false));
}

class RoceConnections : public VerbsConnections {
protected:
    RoceConnections() : VerbsConnections(LinkLayer::ethernet) {
        adapter.add_address({ip("192.0.2.1"), 24});
        settings.gids = {{GidEntry{{gid("192.0.2.1")}, 120}}};
    }
};

TEST_F(RoceConnections, OnlyDatagramsForOurEntriesAreTaken) {
    start();
    const ib_mad_addr ours = await_errands().at(0).address;
    EXPECT_EQ(ours.gid_index, 1);
    ib_mad_addr foreign = ours;
    foreign.gid_index = 0;
    adapter.arriving_mads = {{foreign, cm_datagram}, {ours, cm_datagram}};
    EXPECT_FALSE(port->receive_mad());
    EXPECT_EQ(dataplane.channel().drops().get(Drop::gid_not_accepted), 1U);
    EXPECT_THAT(port->receive_mad().value().origin,
                FieldsAre(peer_address().entry, gid("192.0.2.2"), Lid{}, default_pkey, 0, false));
}

}  // namespace
}  // namespace isthmus::test
