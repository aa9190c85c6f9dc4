// A verbs port's data path, on the stand-in adapter.
#include <thread>

#include "dataplane/verbs/acceptance.hpp"
#include "tests/unit/dataplane/verbs_rig.hpp"

namespace isthmus::test {
namespace {

using stand_in::Datagram;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;

class Verbs : public VerbsRig {
protected:
    /// Of segments with these sizes. Each byte is its segment's number.
    rte_mbuf* chain(const std::vector<std::size_t>& sizes, rte_mempool* pool, Buffer& whole) {
        rte_mbuf* head = nullptr;
        for (const std::size_t size : sizes) {
            rte_mbuf* const segment = rte_pktmbuf_alloc(pool);
            const Buffer bytes(size, head == nullptr ? 0 : head->nb_segs);
            std::ranges::copy(bytes, rte_pktmbuf_append(segment, size));
            append(whole, bytes);
            if (head == nullptr) {
                head = segment;
            } else {
                rte_pktmbuf_chain(head, segment);
            }
        }
        return head;
    }

    /// How many segments the adapter got.
    std::size_t send_chain(const std::vector<std::size_t>& sizes, rte_mempool* pool) {
        Buffer whole;
        const auto handle = peer_handle();
        SendRequest request{chain(sizes, pool, whole), handle.get()};
        port->post_send(dataplane.worker(0), {&request, 1});
        const Datagram sent = adapter.transmit().at(0);
        run();
        EXPECT_EQ(sent.payload, whole);
        return sent.segments.size();
    }

    /// Packet `number` of all, in one of 16 flows.
    static Buffer numbered(std::uint32_t number) {
        Buffer packet = udp("198.18.0.2", number % 16);
        store(&packet[60], number);
        return packet;
    }
    /// Checks that the LAN gets each flow's packets in order, and returns how many it got.
    std::size_t take_in_order() {
        const std::vector<Buffer> frames = lan.take();
        for (const Buffer& frame : frames) {
            const auto number = load<std::uint32_t>(&frame[14 + 60]);
            EXPECT_EQ(number / 16, next_of_flow_.at(number % 16)++);
        }
        return frames.size();
    }
    std::uint64_t routed_by(std::size_t worker) { return dataplane.worker(worker).traffic(eth0).sent.packets.get(); }

private:
    std::array<std::uint32_t, 16> next_of_flow_{};
};

TEST_F(Verbs, ForwardsBothWaysWithoutCopyingAllocatingOrRegistering) {
    settings.workers = {0, 1};
    start();
    const std::size_t registrations = adapter.registrations;
    const rte_mbuf* const outward = lan.inject(from_lan(udp("198.18.1.2", 1, 1401)));
    const std::uint8_t* const outward_packet = data_of(outward) + 14;
    std::vector<const std::uint8_t*> inward;
    for (std::uint8_t flow = 0; flow < 40; ++flow) {
        inward.push_back(deliver(udp("198.18.0.2", flow, 1401)) + 4);
    }

    const std::size_t before = heap_allocations();
    run();
    const std::size_t while_forwarding = heap_allocations() - before;
    const Datagram sent = adapter.transmit().at(0);
    const std::size_t before_completion = heap_allocations();
    run();
    EXPECT_EQ(heap_allocations() - before_completion + while_forwarding, 0U);

    ASSERT_THAT(sent.segments, SizeIs(1));
    EXPECT_EQ(sent.segments[0].addr + 4, reinterpret_cast<std::uintptr_t>(outward_packet));
    EXPECT_EQ(std::tuple(sent.source, sent.destination, sent.qkey, sent.address.dlid, sent.address.is_global),
              std::tuple(pair->qpn().value, 0x49U, qkey.value, 9, 0));
    EXPECT_EQ(parse_ip(Bytes{sent.payload}.subspan(4))->hop_limit, 63);
    EXPECT_EQ(lan.port().device().pool().in_use(), 0U);
    const auto frames = lan.take_mbufs();
    ASSERT_THAT(frames, SizeIs(inward.size()));
    for (const OwnedMbuf& frame : frames) {
        EXPECT_EQ(data_of(frame.get()) + 14, inward.at(head_of(frame.get()).back()));
        EXPECT_EQ(frame->pkt_len, 14U + 1401);
    }
    EXPECT_EQ(adapter.registrations, registrations);
    const PortStatistics traffic = port->statistics().traffic;
    EXPECT_EQ(std::tuple(traffic.rx_packets, traffic.rx_bytes, traffic.tx_packets, traffic.tx_bytes),
              std::tuple(40U, 40U * 1405, 1U, 1405U));
}

TEST_F(Verbs, EachPoolIsRegisteredOnce) {
    start();
    for (const Pool* pool : {&port->pool(), &lan.port().device().pool(), &fabric.port().device().pool(),
                             &dataplane.spare_pool(), &dataplane.channel().pool()}) {
        const OwnedMbuf mbuf{rte_pktmbuf_alloc(pool->get())};
        const auto holds_it = [&](const ibv_mr* region) {
            return std::bit_cast<std::uintptr_t>(mbuf->buf_addr) - std::bit_cast<std::uintptr_t>(region->addr) <
                   region->length;
        };
        EXPECT_EQ(std::ranges::count_if(adapter.regions, holds_it), 1);
    }
    EXPECT_LE(adapter.registrations, 5U);
}

TEST_F(Verbs, ABurstIsOneChainWithOneSignalAndKeepsItsBuffersUntilThat) {
    start();
    send_out(burst_size);
    run();
    EXPECT_EQ(adapter.doorbells, 1U);
    std::vector<Datagram> sent = adapter.transmit(burst_size - 1);
    run();
    EXPECT_EQ(lan.port().device().pool().in_use(), burst_size);
    sent.push_back(adapter.transmit().at(0));
    run();
    EXPECT_EQ(lan.port().device().pool().in_use(), 0U);
    for (std::size_t i = 0; i < burst_size; ++i) {
        EXPECT_EQ(sent[i].payload.back(), i);
        EXPECT_EQ(sent[i].flags, i + 1 == burst_size ? IBV_SEND_SIGNALED : 0);
    }
}

TEST_F(Verbs, InterleavedSendsRingEachQueuePairOnce) {
    settings.queue_pairs = 2;
    start();
    const auto other = port->create_queue_pair(0, std::nullopt).value();
    ASSERT_TRUE(other->configure({default_pkey, qkey, 2048, port->mirror().indexes()}));
    const std::array handles{peer_handle(), other->create_address_handle(peer_address(), {0x49}).value()};
    Burst<SendRequest> requests;
    for (std::uint8_t mark = 0; mark < 6; ++mark) {
        requests.push({copy_to_mbuf(Buffer{mark}, port->pool().get()).release(), handles.at(mark % 2).get()});
    }
    port->post_send(dataplane.worker(0), requests);
    EXPECT_EQ(adapter.doorbells, 2U);
    Buffer marks;
    for (const Datagram& sent : adapter.transmit()) {
        marks.push_back(sent.payload.at(0));
    }
    EXPECT_THAT(marks, ElementsAre(0, 2, 4, 1, 3, 5));
    run();
}

struct Shape {
    unsigned queue_blocks;
    unsigned largest_request;
    unsigned depth;
    unsigned inline_size;
};

class VerbsShapes : public Verbs, public testing::WithParamInterface<Shape> {};

TEST_P(VerbsShapes, QueuesAndInliningFitTheAdapter) {
    const Shape shape = GetParam();
    adapter.queue_blocks = shape.queue_blocks;
    adapter.largest_request = shape.largest_request;
    start();
    EXPECT_EQ(port->statistics().queue_depth, shape.depth);
    EXPECT_EQ(port->statistics().inline_size, shape.inline_size);
    EXPECT_THAT(hardware().receives, SizeIs(shape.depth));
    for (const unsigned size : {shape.inline_size, shape.inline_size + 1}) {
        send_out(1, size - 4);
        run();
        const Datagram sent = adapter.transmit().at(0);
        EXPECT_EQ((sent.flags & IBV_SEND_INLINE) != 0, size == shape.inline_size);
        EXPECT_THAT(sent.payload, SizeIs(size));
    }
    for (unsigned round = 0; round < 2 * shape.depth + 3; ++round) {
        expect_forwarding();
    }
}

INSTANTIATE_TEST_SUITE_P(, VerbsShapes,
                         testing::Values(Shape{32768, 512, 1024, 124}, Shape{32768, 128, 1024, 60},
                                         Shape{1024, 512, 512, 60}, Shape{100, 512, 32, 60}, Shape{4, 512, 2, 60}));

TEST_F(Verbs, OnlyWhatTheAdapterCannotGatherIsCopied) {
    start();
    rte_mempool* const pool = lan.port().device().pool().get();
    EXPECT_EQ(send_chain({100, 200, 300, 400}, pool), 4U);
    EXPECT_EQ(send_chain({10, 20, 30}, pool), 3U);
    EXPECT_EQ(send_chain({0, 100, 0, 200, 0}, pool), 2U);
    EXPECT_EQ(send_chain({100, 200, 300, 400, 500}, pool), 1U);
    const Pool unregistered{{1023, 512}, SOCKET_ID_ANY};
    EXPECT_EQ(send_chain({100, 200}, unregistered.get()), 1U);
    EXPECT_EQ(unregistered.in_use(), 0U);
}

TEST_F(Verbs, AnAdapterWithOneSegmentGetsChainsFlattened) {
    adapter.most_segments = 1;
    start();
    EXPECT_EQ(send_chain({100, 200}, lan.port().device().pool().get()), 1U);
}

TEST_F(Verbs, AFullSendQueueDropsAndCountsWhileTheLanForwards) {
    adapter.queue_blocks = 128;
    start();
    send_out(100);
    lan.inject(from_lan(udp("198.18.0.2", 1)));
    deliver(udp("198.18.0.2", 2));
    run();
    EXPECT_THAT(lan.take(), SizeIs(2));
    EXPECT_EQ(dataplane.dropped(Drop::tx_queue_full), 100U - 64);
    EXPECT_EQ(adapter.transmit().at(63).payload.back(), 63);
    expect_forwarding();
}

TEST_F(Verbs, NothingIsDroppedForRoomThatCompletionsHaveFreed) {
    adapter.queue_blocks = 128;
    start();
    for (unsigned sent = 0; sent < 64; ++sent) {
        send_out(1);
        run();
    }
    adapter.transmit();
    const auto handle = peer_handle();
    Burst<SendRequest> requests;
    while (!requests.full()) {
        requests.push({copy_to_mbuf(Buffer(8), port->pool().get()).release(), handle.get()});
    }
    port->post_send(dataplane.worker(0), requests);
    EXPECT_THAT(adapter.transmit(), SizeIs(64));
    run();
}

TEST_F(Verbs, ReceivingResumesAfterThePoolWasEmpty) {
    adapter.queue_blocks = 16;
    start();
    std::vector<OwnedMbuf> hoard;
    while (rte_mbuf* const mbuf = rte_pktmbuf_alloc(port->pool().get())) {
        hoard.emplace_back(mbuf);
    }
    while (deliver(udp("198.18.0.2", 0)) != nullptr) {
        run();
    }
    EXPECT_THAT(lan.take(), SizeIs(8));
    hoard.clear();
    run();
    expect_forwarding();
}

TEST_F(Verbs, AnAddressHandleOutlivesItsSendThroughEveryQueue) {
    settings.workers = {1};
    start();
    const auto handles_left = [&] {
        reclaimer.collect();
        return adapter.address_handles;
    };
    dataplane.channel().post_send(*port, peer_handle(), Buffer(200));
    EXPECT_EQ(handles_left(), 2U) << "in the command ring";
    dataplane.worker(0).step();
    EXPECT_EQ(handles_left(), 2U) << "in the handover ring";
    dataplane.worker(1).step();
    EXPECT_EQ(handles_left(), 2U) << "in the send queue";
    EXPECT_THAT(adapter.transmit(), SizeIs(1));
    EXPECT_EQ(handles_left(), 2U) << "in the completion queue";
    dataplane.worker(1).step();
    EXPECT_EQ(handles_left(), 1U);

    send_out(1);
    dataplane.worker(0).step();
    dataplane.tables().endpoints.withdraw(peer);
    EXPECT_EQ(handles_left(), 1U);
    run();
    EXPECT_EQ(handles_left(), 1U);
    adapter.transmit();
    run();
    EXPECT_EQ(handles_left(), 0U);
}

TEST_F(Verbs, AFullHandoverRingDropsAndCounts) {
    settings.workers = {1};
    start();
    send_out(1100);
    while (dataplane.worker(0).step()) {
    }
    run();
    EXPECT_THAT(adapter.transmit(), SizeIs(1023));
    EXPECT_EQ(dataplane.dropped(Drop::handover_full), 1100U - 1023);
}

TEST_F(Verbs, SpreadingUsesBothWorkersAndKeepsEachFlowInOrder) {
    settings.workers = {0, 1};
    start();
    for (std::uint32_t number = 0; number < 1000; ++number) {
        deliver(numbered(number));
        if (number % 37 == 0) {
            dataplane.worker(number % 3 / 2).step();
        }
    }
    run();
    EXPECT_EQ(take_in_order(), 1000U);
    EXPECT_GT(std::min(routed_by(0), routed_by(1)), 200U);
}

TEST_F(Verbs, SpreadingKeepsOrderOnRunningWorkers) {
    settings.workers = {0, 1};
    settings.first_owner = 1;
    start();
    dataplane.start();
    constexpr std::uint32_t total = 4000;
    for (std::uint32_t sent = 0, received = 0; received < total && !HasFailure(); received += take_in_order()) {
        while (sent < total && sent - received < 512) {
            ASSERT_NE(deliver(numbered(sent++)), nullptr);
        }
        std::this_thread::yield();
    }
    dataplane.stop();
    EXPECT_GT(std::min(routed_by(0), routed_by(1)), total / 5);
}

TEST_F(Verbs, APortThatRequiresAGrhGetsOneOnUnicast) {
    adapter.port.flags = IBV_QPF_GRH_REQUIRED;
    start();
    send_out(1);
    run();
    const ibv_ah_attr address = adapter.transmit().at(0).address;
    EXPECT_EQ(address.is_global, 1);
    EXPECT_EQ(std::bit_cast<Gid>(address.grh.dgid), gid("fe80::2"));
}

TEST_F(Verbs, ADatagramOverTheLinksMtuIsDroppedWithoutAnError) {
    start();
    deliver(udp("198.18.0.2", 0, 4092));
    run();
    EXPECT_EQ(dataplane.dropped(Drop::payload_too_long), 1U);
    expect_forwarding();
}

Buffer ipv4_area(const char* source, const char* destination) {
    Ipv4Header header{.protocol = IpProtocol::udp, .source = ip(source).ipv4(), .destination = ip(destination).ipv4()};
    set_checksum(header);
    return {bytes_of(header).begin(), bytes_of(header).end()};
}

Grh grh(const char* source, const char* destination, std::uint8_t next_header = Grh::next_is_bth) {
    return {Be32{6U << 28}, {}, next_header, 1, gid(source), gid(destination)};
}

class VerbsOnRoce : public VerbsRig {
protected:
    VerbsOnRoce() : VerbsRig(LinkLayer::ethernet) {
        adapter.queue_blocks = 8;
        adapter.add_address(prefix("192.0.2.1/24"));
        adapter.add_address(prefix("198.51.100.1/24"));
        settings.gids = {{{{gid("192.0.2.1")}, 120}}};
    }

    bool is_forwarded(Bytes header) {
        deliver(udp("198.18.0.2", 0), header);
        run();
        return !lan.take().empty();
    }
};

TEST_F(VerbsOnRoce, OnlyTheSelectedEntryIsAcceptedWhateverTheBufferHeldBefore) {
    start();
    send_out(1);
    run();
    EXPECT_EQ(adapter.transmit().at(0).address.grh.sgid_index, 1);
    for (unsigned packet = 0; packet < 20; ++packet) {
        EXPECT_FALSE(is_forwarded(bytes_of(grh("192.0.2.2", "192.0.2.1"))));
    }
    EXPECT_FALSE(is_forwarded(ipv4_area("198.51.100.2", "198.51.100.1")));
    EXPECT_EQ(dataplane.dropped(Drop::gid_not_accepted), 21U);
    for (unsigned packet = 0; packet < 20; ++packet) {
        EXPECT_TRUE(is_forwarded(ipv4_area("192.0.2.2", "192.0.2.1")));
    }
}

TEST_F(VerbsOnRoce, ALookalikeEntryStopsTheQueuePairUnlessItsQkeyIsItsOwn) {
    start();
    adapter.add_address(prefix("192.0.2.1/24"), 7);
    adapter.raise(IBV_EVENT_GID_CHANGE);
    EXPECT_THAT(supervise(), ElementsAre(PortEvent::address_change));
    EXPECT_FALSE(is_forwarded(ipv4_area("192.0.2.2", "192.0.2.1")));
    EXPECT_THAT(configure().error().message, HasSubstr("VLAN 7"));
    ASSERT_TRUE(configure(default_pkey, true));
    supervise();
    EXPECT_TRUE(is_forwarded(ipv4_area("192.0.2.2", "192.0.2.1")));
}

TEST_F(VerbsOnRoce, APathIsResolvedAgainWhenItsEntryMoves) {
    start();
    const AddressVector before = peer_address();
    adapter.gids[1].gid_index = 9;
    adapter.raise(IBV_EVENT_GID_CHANGE);
    EXPECT_THAT(supervise(), ElementsAre(PortEvent::address_change));
    EXPECT_FALSE(pair->create_address_handle(before, {0x49}));
    add_peer();
    send_out(1);
    run();
    EXPECT_EQ(adapter.transmit().at(0).address.grh.sgid_index, 9);
}

class VerbsAcceptance : public testing::Test {
protected:
    GidIndex accept(const char* address, std::uint8_t length, NetworkType network, std::optional<Gid> gateway = {}) {
        const RoceVersion version = network == NetworkType::roce_v1 ? RoceVersion::v1 : RoceVersion::v2;
        const GidEntry entry{{gid(address), {}, {}, version}, length, gateway};
        return acceptance_.entries.emplace_back(table_.add(entry).value(), entry, network).index;
    }
    std::optional<Drop> check(const Grh& area) { return acceptance_.check(work, area, completion); }
    std::optional<Drop> check_ipv4(const char* source, const char* destination) {
        Buffer area(20);
        append(area, ipv4_area(source, destination));
        return check(load<Grh>(area.data()));
    }

    ibv_wc work{.byte_len = 40 + 2048, .src_qp = 0x49, .wc_flags = IBV_WC_GRH, .slid = 5};
    Completion completion;

private:
    GidTable table_;
    verbs::Acceptance acceptance_{7, {0x48}, {5}, 2048};
};

TEST_F(VerbsAcceptance, OnInfinibandOnlyOurOwnMulticastAndBadSizesAreRefused) {
    const GidIndex entry = accept("fe80::1", 64, NetworkType::infiniband);
    EXPECT_EQ(check(grh("fe80::1", "ff12::1")), std::nullopt) << "another queue pair of this port";
    EXPECT_THAT(completion, testing::FieldsAre(nullptr, 7, entry, Qpn{0x49}, NetworkType::infiniband, true, Lid{5}));
    work.src_qp = 0x48;
    EXPECT_EQ(check(grh("fe80::1", "ff12::1")), Drop::own_multicast);
    EXPECT_EQ(check(grh("fe80::2", "ff12::1")), std::nullopt) << "a virtual function with our LID and QPN";
    work.wc_flags = 0;
    EXPECT_EQ(check(grh("fe80::1", "ff12::1")), std::nullopt) << "a stale GRH";
    EXPECT_FALSE(completion.multicast);
    ++work.byte_len;
    EXPECT_EQ(check({}), Drop::payload_too_long);
    work.byte_len = 39;
    EXPECT_EQ(check({}), Drop::transport_truncated);
}

TEST_F(VerbsAcceptance, OnRoceUnicastBelongsToTheEntryWithItsAddressAndVersion) {
    const GidIndex v2 = accept("192.0.2.1", 120, NetworkType::roce_v2_ipv4);
    const GidIndex v1 = accept("192.0.2.1", 120, NetworkType::roce_v1);
    const GidIndex ipv6 = accept("2001:db8::1", 64, NetworkType::roce_v2_ipv6);
    EXPECT_EQ(check_ipv4("192.0.2.2", "192.0.2.1"), std::nullopt);
    EXPECT_THAT(completion, testing::FieldsAre(nullptr, 7, v2, Qpn{0x49}, NetworkType::roce_v2_ipv4, false, Lid{}));
    EXPECT_EQ(check(grh("192.0.2.2", "192.0.2.1")), std::nullopt);
    EXPECT_EQ(completion.entry, v1);
    EXPECT_EQ(check(grh("2001:db8::2", "2001:db8::1", 17)), std::nullopt);
    EXPECT_EQ(completion.entry, ipv6);
    EXPECT_EQ(check(grh("2001:db8::2", "2001:db8::1")), Drop::gid_not_accepted);
    EXPECT_EQ(check_ipv4("192.0.3.2", "192.0.2.1"), Drop::source_unreachable);
    EXPECT_EQ(check({}), Drop::transport_malformed);
    work.wc_flags = 0;
    EXPECT_EQ(check_ipv4("192.0.2.2", "192.0.2.1"), Drop::transport_malformed);
}

TEST_F(VerbsAcceptance, OnRoceMulticastBelongsToTheEntryThatIsNearestToItsSource) {
    const GidIndex routed = accept("192.0.2.1", 120, NetworkType::roce_v2_ipv4, gid("192.0.2.254"));
    const GidIndex near = accept("198.51.100.1", 120, NetworkType::roce_v2_ipv4);
    EXPECT_EQ(check_ipv4("198.51.100.2", "239.192.0.1"), std::nullopt);
    EXPECT_EQ(std::pair(completion.entry, completion.multicast), std::pair(near, true));
    EXPECT_EQ(check_ipv4("203.0.113.2", "239.192.0.1"), std::nullopt);
    EXPECT_EQ(completion.entry, routed);
    EXPECT_EQ(check(grh("fe80::2", "ff12::1")), Drop::source_unreachable);
    EXPECT_EQ(check_ipv4("198.51.100.1", "239.192.0.1"), std::nullopt);
    work.src_qp = 0x48;
    EXPECT_EQ(check_ipv4("198.51.100.1", "239.192.0.1"), Drop::own_multicast);
}

}  // namespace
}  // namespace isthmus::test
