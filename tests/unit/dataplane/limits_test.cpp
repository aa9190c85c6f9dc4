// The queues and rate classes at their edge and one past it. The figures are written out, as they stand in the docs.
#include <rte_cycles.h>

#include "dataplane/ip/reassembly.hpp"
#include "dataplane/worker/event_limiter.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/neighbor/arp.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test::limits_test {
namespace {

using namespace std::chrono_literals;
using testing::SizeIs;

struct Rate {
    EventClass of;
    unsigned per_second;
    unsigned burst;
};

constexpr std::array<Rate, event_class_count> rates{{
    {EventClass::resolution, 20'000, 320},
    {EventClass::miss, 20'000, 240},
    {EventClass::rare_miss, 2000, 16},
    {EventClass::own_miss, 20'000, 64},
    {EventClass::group_query, 2000, 192},
    {EventClass::group_report, 5000, 256},
    {EventClass::proxy_request, 20'000, 256},
    {EventClass::vrrp, 10'000, 128},
    {EventClass::dhcp, 5000, 128},
    {EventClass::router_solicitation, 500, 32},
    {EventClass::routing, 10'000, 32},
    {EventClass::local, 10'000, 128},
    {EventClass::too_big, 1000, 50},
    {EventClass::error, 1000, 50},
    {EventClass::management, 50'000, 64},
    {EventClass::connection, 50'000, 64},
    {EventClass::port_news, 1000, 8},
}};

/// The second worker owns the fabric. The first is stepped on the test's clock, so nothing depends on speed.
class QueueLimits : public Rig {
protected:
    QueueLimits() : Rig(1) {}

    void step_first() {
        while (dataplane.worker(0).step(now)) {
        }
    }

    void send(const Buffer& frame, unsigned count = 1) {
        for (; count != 0; --count) {
            ASSERT_NE(lan.inject(frame), nullptr);
            step_first();
        }
    }

    static Buffer to_dead_host(std::uint32_t number) {
        return from_lan(udp(to_string(IpAddress::from_ipv4(0xc6130000 + number)), 0));
    }

    /// Lets what is held wait too long.
    void abandon_held() {
        now += dataplane.worker(0).cycles_in(11s);
        step_first();
        take_events();
    }

    std::uint64_t now = rte_rdtsc();
};

TEST_F(QueueLimits, OtherHostsRequestsLeaveRoomForAnAnswer) {
    const auto frame_of = [](Arp::Operation operation) {
        Buffer frame = from_lan(build_arp({operation, mac(2), ip("198.18.0.2"), mac(1), ip("198.18.0.9")}));
        store(&frame[12], to_wire(EtherType::arp));
        return frame;
    };
    send(frame_of(Arp::Operation::request), 1000);
    EXPECT_THAT(take_events(), SizeIs(256));
    send(frame_of(Arp::Operation::reply));
    EXPECT_THAT(take_events(), SizeIs(1));
}

TEST_F(QueueLimits, EachRateClassHasItsBurstAndItsRateWhileTheOthersAreEmpty) {
    EventLimiter limiter;
    const std::uint64_t start = rte_rdtsc();
    const auto take_all = [&](EventClass of, std::uint64_t time) {
        unsigned count = 0;
        while (limiter.admit(of, time, 1)) {
            ++count;
        }
        return count;
    };
    for (const Rate& rate : rates) {
        EXPECT_EQ(take_all(rate.of, start), rate.burst) << static_cast<int>(rate.of);
    }
    for (const Rate& rate : rates) {
        unsigned count = 0;
        for (std::uint64_t millisecond = 1; millisecond <= 1000; ++millisecond) {
            count += take_all(rate.of, start + rte_get_tsc_hz() * millisecond / 1000);
        }
        EXPECT_NEAR(count, rate.per_second, 2) << static_cast<int>(rate.of);  // DPDK rounds the period to cycles
    }
}

TEST_F(QueueLimits, TheEventRing) {
    Buffer arp = from_lan(Buffer(28));
    store(&arp[12], to_wire(EtherType::arp));
    const auto send_slowly = [&](unsigned count) {
        for (; count != 0; --count) {
            now += dataplane.worker(0).cycles_in(1ms);
            send(arp);
        }
    };
    send_slowly(2047);
    EXPECT_EQ(dataplane.dropped(Drop::control_ring_full), 0U);
    send_slowly(1);
    EXPECT_EQ(dataplane.dropped(Drop::control_ring_full), 1U);
    std::size_t taken = 0;
    while (const std::size_t count = take_events().size()) {
        taken += count;
    }
    EXPECT_EQ(taken, 2047U);
    send_slowly(1);
    EXPECT_THAT(take_events(), SizeIs(1));
}

class OwnPacketLimits : public QueueLimits {
protected:
    OwnPacketLimits() { add_lan_host(2); }

    /// So many get through while the worker stands still, the next is dropped, and afterwards there is room again.
    void expect_room_for(std::size_t count, Drop beyond) {
        const Buffer packet = udp("198.18.0.2", 0);
        const auto post = [&] { dataplane.channel().route(eth0, EtherType::ipv4, packet); };
        for (std::size_t posted = 0; posted < count; ++posted) {
            post();
        }
        EXPECT_EQ(dataplane.dropped(beyond), 0U);
        post();
        EXPECT_EQ(dataplane.dropped(beyond), 1U);
        std::size_t sent = 0;
        while (dataplane.worker(0).step(now)) {
            sent += lan.take().size();
        }
        EXPECT_EQ(sent, count);
        post();
        step_first();
        EXPECT_THAT(lan.take(), SizeIs(1));
    }
};

TEST_F(OwnPacketLimits, ThePool) {
    expect_room_for(4095, Drop::no_buffer);
}

TEST_F(OwnPacketLimits, TheCommandRing) {
    // The answer to a miss takes a place in the ring but no buffer, so the ring fills first.
    send(to_dead_host(0));
    dataplane.channel().settle(only<event::Miss>(take_events()).at(0).destination);
    expect_room_for(4095 - 1, Drop::command_ring_full);
}

TEST_F(QueueLimits, TheHandoverRing) {
    add_fabric_host(2);
    const Buffer frame = from_lan(udp("198.18.1.2", 0));
    send(frame, 1023);
    EXPECT_EQ(dataplane.dropped(Drop::handover_full), 0U);
    send(frame);
    EXPECT_EQ(dataplane.dropped(Drop::handover_full), 1U);
    run();
    EXPECT_THAT(fabric.take(), SizeIs(1023));
    send(frame);
    run();
    EXPECT_THAT(fabric.take(), SizeIs(1));
}

TEST_F(QueueLimits, HeldDestinations) {
    for (std::uint32_t number = 0; number < 512; ++number) {
        send(to_dead_host(number));
    }
    EXPECT_EQ(dataplane.dropped(Drop::hold_queue_full), 0U);
    send(to_dead_host(512));
    EXPECT_EQ(dataplane.dropped(Drop::hold_queue_full), 1U);
    EXPECT_EQ(dataplane.held_packets(0), 512U);
    abandon_held();
}

TEST_F(QueueLimits, HeldBuffers) {
    for (std::uint32_t number = 0; number < 16; ++number) {
        send(to_dead_host(number), 64);
    }
    EXPECT_EQ(dataplane.held_packets(0), 1024U);
    send(to_dead_host(16));
    EXPECT_EQ(dataplane.dropped(Drop::hold_queue_full), 64U);
    EXPECT_EQ(dataplane.held_packets(0), 1024U - 64 + 1);
    abandon_held();
}

TEST_F(QueueLimits, APacketIsHeldForTenSeconds) {
    send(to_dead_host(0));
    now += dataplane.worker(0).cycles_in(10s);
    step_first();
    EXPECT_EQ(dataplane.held_packets(0), 1U);
    now += dataplane.worker(0).cycles_in(20ms);
    step_first();
    EXPECT_EQ(dataplane.dropped(Drop::unresolved), 1U);
    take_events();
}

class ReassemblyLimits : public Rig {
protected:
    void TearDown() override {
        reassembly.reset();
        Rig::TearDown();
    }

    /// Adds the first of two fragments.
    void begin(std::uint16_t interface, std::uint16_t identification) {
        Buffer bytes = udp("198.18.0.1", 0, 20 + 64);
        store(&bytes[4], std::array<Be16, 2>{identification, std::uint16_t{0x2000}});
        rte_mbuf* const mbuf = copy_to_mbuf(bytes, lan.port().device().pool().get()).release();
        EXPECT_EQ(reassembly->add({mbuf, {}, InterfaceId{interface}, EtherType::ipv4}, start), nullptr);
    }

    std::uint64_t failed() const { return drops.get(Drop::reassembly_failed); }

    static constexpr Instant start = Instant{} + 1h;
    DropCounters drops;
    std::optional<Reassembly> reassembly{std::in_place, drops};
};

TEST_F(ReassemblyLimits, Interfaces) {
    for (std::uint16_t interface = 0; interface < 8; ++interface) {
        begin(interface, 1);
    }
    EXPECT_EQ(failed(), 0U);
    begin(8, 1);
    EXPECT_EQ(failed(), 1U);
}

TEST_F(ReassemblyLimits, PacketsOfAnInterface) {
    for (std::uint16_t identification = 0; identification < 16; ++identification) {
        begin(0, identification);
    }
    EXPECT_EQ(failed(), 0U);
    begin(0, 16);
    EXPECT_EQ(failed(), 1U);
}

}  // namespace
}  // namespace isthmus::test::limits_test
