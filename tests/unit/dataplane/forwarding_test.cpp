// The rules on buffers, misses and ownership.
#include <thread>

#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Forwarding : public Rig {
protected:
    using Rig::Rig;

    /// The marks of the packets that left on the fabric.
    std::vector<int> marks() {
        std::vector<int> result;
        for (const Buffer& frame : fabric.take()) {
            result.push_back(unwrap(frame).back());
        }
        return result;
    }

    void send(const std::string& destination, std::uint8_t mark) {
        lan.inject(from_lan(udp(destination, mark)));
        run();
    }

    /// Answers every miss without resolving anything.
    void give_up() {
        for (const event::Miss& miss : only<event::Miss>(take_events())) {
            dataplane.channel().settle(miss.destination);
        }
        run();
    }
};

TEST_F(Forwarding, NeitherCopiesNorAllocatesInEitherDirection) {
    add_lan_host(2);
    add_fabric_host(2);
    const rte_mbuf* const outward = lan.inject(from_lan(udp("198.18.1.2", 1, 1401)));
    const rte_mbuf* const inward =
        fabric.inject(from_fabric(main.key, Qpn{0x48}, with_ipoib_header(udp("198.18.0.2", 2, 1401))));
    const std::uint8_t* const outward_payload = data_of(outward) + 14 + 20;
    const std::uint8_t* const inward_payload = data_of(inward) + 66 + 20;
    lan.inject(from_lan(udp("198.18.1.3", 3)));   // a miss
    lan.inject(from_lan(udp("203.0.113.9", 4)));  // an error

    const std::size_t before = heap_allocations();
    run();
    EXPECT_EQ(heap_allocations(), before);

    const auto encapsulated = fabric.take_mbufs();
    const auto decapsulated = lan.take_mbufs();
    ASSERT_THAT(encapsulated, SizeIs(1));
    ASSERT_THAT(decapsulated, SizeIs(1));
    EXPECT_EQ(data_of(encapsulated[0].get()) + 66 + 20, outward_payload);
    EXPECT_EQ(data_of(decapsulated[0].get()) + 14 + 20, inward_payload);
    EXPECT_EQ(decapsulated[0]->pkt_len, 14U + 1401);
    EXPECT_EQ(parse_ip(unwrap(head_of(encapsulated[0].get())))->hop_limit, 63);
    give_up();
}

TEST_F(Forwarding, OnlyATrustedDevicesWordSparesTheChecksum) {
    add_fabric_host(2);
    const auto passes = [&](std::uint64_t flags, std::uint64_t trusted_flags) {
        Buffer bytes = udp("198.18.1.2", 1);
        bytes[offsetof(Ipv4Header, checksum)] ^= 1;
        Packet packet{copy_to_mbuf(bytes, lan.port().device().pool().get()).release(), {}, eth0, EtherType::ipv4};
        packet.mbuf->ol_flags = flags;
        ip_input(dataplane.worker(0), {&packet, 1}, trusted_flags);
        run();
        return !fabric.take().empty();
    };
    EXPECT_TRUE(passes(RTE_MBUF_F_RX_IP_CKSUM_GOOD, RTE_MBUF_F_RX_IP_CKSUM_MASK));
    EXPECT_FALSE(passes(RTE_MBUF_F_RX_IP_CKSUM_NONE, RTE_MBUF_F_RX_IP_CKSUM_MASK));
    EXPECT_FALSE(passes(0, RTE_MBUF_F_RX_IP_CKSUM_MASK));
    EXPECT_FALSE(passes(RTE_MBUF_F_RX_IP_CKSUM_GOOD, lan.port().trusted_flags()));
    EXPECT_EQ(dataplane.dropped(Drop::ip_bad_checksum), 3U);
}

TEST_F(Forwarding, ABurstFromSeveralInterfacesKeepsTheOrderAndTheCountOfEach) {
    add_lan_host(2);
    lan.port().bind({{}, mac(3), ib0});
    for (std::uint8_t mark = 0; mark < 9; ++mark) {
        Buffer frame = from_lan(udp("198.18.0.2", mark));
        frame[5] = mark % 3 == 1 ? 3 : 1;
        frame[13] = mark == 3 ? 1 : 0;  // of the EtherType
        lan.inject(frame);
    }
    run();
    std::vector<int> left;
    std::ranges::transform(lan.take(), std::back_inserter(left), [](const Buffer& frame) { return frame.back(); });
    EXPECT_THAT(left, ElementsAre(0, 2, 5, 6, 8, 1, 4, 7));
    EXPECT_EQ(dataplane.dropped(Drop::unknown_ether_type), 1U);
    EXPECT_EQ(dataplane.worker(0).traffic(eth0).received.packets.get(), 6U);
    EXPECT_EQ(dataplane.worker(0).traffic(ib0).received.bytes.get(), 3U * 64);
}

TEST_F(Forwarding, TakesChainsCutAnywhereBehindTheHeaders) {
    add_lan_host(2);
    add_fabric_host(2);
    const Buffer outward = from_lan(udp("198.18.1.2", 7, 101));
    for (std::size_t cut = 34; cut < outward.size(); ++cut) {
        lan.inject(outward, cut);
        run();
        ASSERT_THAT(marks(), ElementsAre(7)) << cut;
    }
    const Buffer inward = from_fabric(main.key, Qpn{0x48}, with_ipoib_header(udp("198.18.0.2", 7, 101)));
    for (std::size_t cut = 86; cut < inward.size(); ++cut) {
        fabric.inject(inward, cut);
        run();
        ASSERT_THAT(lan.take(), ElementsAre(SizeIs(14 + 101))) << cut;
    }
}

TEST_F(Forwarding, FragmentsShareThePayloadAndKeepTheirPlace) {
    add_fabric_host(2);
    lan.inject(from_lan(udp("198.18.1.2", 1)));
    lan.inject(from_lan(udp("198.18.1.2", 2, 4099)));
    lan.inject(from_lan(udp("198.18.1.2", 3)));
    run();
    EXPECT_EQ(lan.port().device().pool().in_use(), 3U);
    EXPECT_EQ(fabric.port().device().pool().in_use(), 0U);
    EXPECT_THAT(marks(), ElementsAre(1, 2, 2, 2, 3));
}

TEST_F(Forwarding, ReplicasShareThePayloadAndHaveTheirOwnHeaders) {
    auto group = std::make_unique<Group>();
    for (std::uint8_t host = 2; host < 102; ++host) {
        group->endpoints.push_back(fabric_endpoint(host));
    }
    const Destination destination = Destination::group(ib0, main_index, gid("ff12::1"));
    dataplane.tables().groups.publish(destination, std::move(group));
    const Buffer packet = udp("224.0.0.1", 5, 999);
    dataplane.channel().deliver(destination, EtherType::ipv4, packet);
    run();
    EXPECT_EQ(dataplane.channel().pool().in_use(), 1U);
    std::set<int> hosts;
    for (const Buffer& frame : fabric.take()) {
        EXPECT_EQ(unwrap(frame), packet);
        hosts.insert(frame[5]);
    }
    EXPECT_THAT(hosts, SizeIs(100));
}

TEST_F(Forwarding, HeldPacketsLeaveBeforeNewerOnesEvenUntold) {
    add_fabric_host(3);
    send("198.18.1.2", 1);
    send("198.18.1.2", 2);
    send("198.18.1.3", 9);
    EXPECT_THAT(marks(), ElementsAre(9));
    EXPECT_EQ(only<event::Miss>(take_events()).at(0).destination, Destination::neighbor(ib0, ip("198.18.1.2")));
    add_fabric_host(2);
    send("198.18.1.2", 3);
    EXPECT_THAT(marks(), ElementsAre(1, 2, 3));
}

TEST_F(Forwarding, OneDestinationHoldsItsOldestPackets) {
    for (std::uint8_t mark = 0; mark < 100; ++mark) {
        send("198.18.1.2", mark);
    }
    EXPECT_EQ(dataplane.dropped(Drop::hold_queue_full), 100 - limits::held_per_destination);
    add_fabric_host(2);
    give_up();
    const std::vector<int> sent = marks();
    ASSERT_THAT(sent, SizeIs(limits::held_per_destination));
    EXPECT_TRUE(std::ranges::is_sorted(sent));
    EXPECT_EQ(sent.back(), limits::held_per_destination - 1);
}

TEST_F(Forwarding, AScanIsBoundedAndDoesNotKeepOutALiveHost) {
    constexpr unsigned scanned = 1500;
    constexpr unsigned each = 3;
    for (unsigned packet = 0; packet < scanned * each; ++packet) {
        send(to_string(IpAddress::from_ipv4(0xc6130000 + packet / each)), 0);
        ASSERT_LE(dataplane.held_packets(0), limits::held_packets);
    }
    send("198.18.1.2", 1);
    add_fabric_host(2);
    send("198.18.1.2", 2);
    EXPECT_THAT(marks(), ElementsAre(1, 2));

    // Misses that the rate limit kept back are asked again.
    while (dataplane.held_packets(0) != 0) {
        give_up();
    }
    EXPECT_EQ(dataplane.dropped(Drop::hold_queue_full) + dataplane.dropped(Drop::unresolved), scanned * each);
}

TEST_F(Forwarding, AScanCrowdsOutNeitherTheMissesNorThePacketsOfOtherSenders) {
    std::uint32_t next_dead = 0xc6130000;
    const auto scan = [&](unsigned addresses, unsigned each) {
        for (; addresses != 0; --addresses) {
            const Buffer frame = from_lan(udp(to_string(IpAddress::from_ipv4(next_dead++)), 0));
            for (unsigned copy = 0; copy < each; ++copy) {
                lan.inject(frame);
            }
            run();
            take_events();
        }
    };
    scan(limits::held_destinations, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds{10});  // refills the class that its first misses took
    run();
    // The worker's clock stands still between rounds, so the misses' rate limit stays used up.
    Worker& worker = dataplane.worker(0);
    constexpr std::uint8_t senders = 8;
    while (!worker.tell_control(EventClass::miss, event::Miss{})) {
    }
    take_events();
    for (std::uint8_t host = 2; host < 2 + senders; ++host) {
        Buffer packet = udp("198.18.1." + std::to_string(host), host);
        store(&packet[offsetof(Ipv4Header, source)], ip("198.18.0." + std::to_string(host)).ipv4());
        worker.holds().hold(Destination::neighbor(ib0, ip("198.18.1." + std::to_string(host))),
                            {.mbuf = copy_to_mbuf(packet, lan.port().device().pool().get()).release(),
                             .interface = eth0,
                             .type = EtherType::ipv4});
    }
    // Senders are told apart by a hash with a random seed, so one or two may be taken for the scanner.
    const auto nearly_all = SizeIs(testing::Ge(senders - 2));
    EXPECT_THAT(only<event::Miss>(take_events()), nearly_all);

    scan(2 * limits::held_destinations, 1);  // runs out of destinations
    scan(2 * limits::held_destinations, 3);  // runs out of buffers
    for (std::uint8_t host = 2; host < 2 + senders; ++host) {
        add_fabric_host(host);
        dataplane.channel().settle(Destination::neighbor(ib0, ip("198.18.1." + std::to_string(host))));
    }
    run();
    EXPECT_THAT(marks(), nearly_all);
    while (dataplane.held_packets(0) != 0) {
        give_up();
    }
}

TEST_F(Forwarding, SlowDestinationsKeepTheirPlaceWhileThereIsRoom) {
    constexpr unsigned slow = 100;
    const auto address = [](unsigned host) { return IpAddress::from_ipv4(0xc6130000 + host); };
    const auto settle = [&](unsigned host) {
        dataplane.worker(0).holds().settle(Destination::neighbor(ib0, address(host)));
        run();
        take_events();
    };
    for (unsigned host = 0; host < 2 * limits::held_destinations; ++host) {
        send(to_string(address(host)), 1);
        if (host >= slow) {
            settle(host);
        }
    }
    EXPECT_EQ(dataplane.held_packets(0), slow);
    EXPECT_EQ(dataplane.dropped(Drop::hold_queue_full), 0U);
    for (unsigned host = 0; host < slow; ++host) {
        settle(host);
    }
}

TEST_F(Forwarding, AnUnresolvedPacketIsReportedToItsSender) {
    send("198.18.1.2", 1);
    give_up();
    EXPECT_EQ(only<event::Undeliverable>(take_events()).at(0).error, IcmpError::host_unreachable);
    EXPECT_EQ(dataplane.dropped(Drop::unresolved), 1U);
}

TEST_F(Forwarding, AFloodOfOneClassLeavesRoomForAnother) {
    Buffer arp = from_lan(Buffer(28));
    store(&arp[12], to_wire(EtherType::arp));
    std::size_t sent = 0;
    for (; dataplane.dropped(Drop::control_rate_limited) == 0 && sent < 1'000'000; sent += 1000) {
        take_events();
        for (int frame = 0; frame < 1000; ++frame) {
            lan.inject(arp);
        }
        run();
    }
    EXPECT_NE(dataplane.dropped(Drop::control_rate_limited), 0U);
    send("203.0.113.9", 0);
    EXPECT_THAT(only<event::Undeliverable>(take_events()), SizeIs(1));
}

TEST_F(Forwarding, AFullSendQueueDropsAndCounts) {
    add_fabric_host(2);
    for (int packet = 0; packet < 2100; ++packet) {
        send("198.18.1.2", 0);
    }
    EXPECT_THAT(marks(), SizeIs(2047));
    EXPECT_EQ(dataplane.dropped(Drop::tx_queue_full), 2100U - 2047);
}

class Handover : public Forwarding {
protected:
    Handover() : Forwarding(1) {}
};

TEST_F(Handover, OnlyTheOwnerSendsAndTheOrderHolds) {
    add_fabric_host(2);
    std::vector<int> expected;
    for (unsigned packet = 0; packet < limits::handover_frames + 9; ++packet) {
        lan.inject(from_lan(udp("198.18.1.2", expected.emplace_back(packet % 251))));
    }
    while (dataplane.worker(0).step()) {
    }
    EXPECT_THAT(marks(), IsEmpty());
    EXPECT_EQ(dataplane.dropped(Drop::handover_full), 10U);
    run();
    expected.resize(limits::handover_frames - 1);
    EXPECT_EQ(marks(), expected);
}

}  // namespace
}  // namespace isthmus::test
