// What ThreadSanitizer cannot follow, because buffers pass through DPDK's own pools: the control thread makes and frees
// things under running workers, and AddressSanitizer reports any that is used after it was freed.
#include "dataplane/capture/taps.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "tests/unit/dataplane/verbs_rig.hpp"

namespace isthmus::test::running_workers_test {
namespace {

void wait_until(const std::function<bool()>& condition) {
    if (!comes_true(condition, [] {})) {
        throw std::runtime_error{"a condition has not come true"};
    }
}

/// The second worker owns the fabric and its connections, so that messages from the LAN are handed over.
class RunningWorkers : public Rig {
protected:
    RunningWorkers() : Rig(1) {}

    const Destination peer = Destination::neighbor(ib0, ip("198.18.1.2").ipv4());
    const Buffer frame = from_lan(udp("198.18.1.2", 1));
    Reclaimer& reclaimer = dataplane.tables().reclaimer;
};

// Nothing acknowledges them, so each message ends as a drop when its connection does.
TEST_F(RunningWorkers, ConnectionsEndUnderTheirMessages) {
    const AddressVector to{.entry = main_index, .gid = gid("192.0.2.2"), .mac = mac(2), .hop_limit = 64};
    std::unique_ptr<ReliablePair> pair;
    std::uint64_t sent = 0;
    std::uint64_t on_the_wire = 0;
    const auto take_turn = [&] {
        on_the_wire += fabric.take_mbufs().size();
        take_events();
        reclaimer.collect();
        roce.poll_connection_news();
    };
    const auto ended = [&] {
        return dataplane.dropped(Drop::connection_lost) + dataplane.dropped(Drop::connection_queue_full) +
               dataplane.dropped(Drop::handover_full);
    };
    dataplane.start();
    for (unsigned round = 0; round < 1000 || on_the_wire < 200; ++round) {
        auto next = roce.create_reliable_pair({static_cast<std::uint32_t>(ib0), default_pkey, 65524}).value();
        ASSERT_TRUE(next->connect(to, {{0x49}, {}, {}, 1024, 12, 7, 7}));
        if (pair && round % 2 == 0) {
            next->follow(*pair);
        }
        dataplane.tables().endpoints.publish(peer, ipoib.make_endpoint(ib0, next->create_address_handle(), 65520));
        for (unsigned packet = 0; packet < 8; ++packet) {
            sent += lan.inject(frame) != nullptr ? 1 : 0;
        }
        pair = std::move(next);
        wait_until([&] { return take_turn(), sent - ended() < 128; });
    }
    pair.reset();
    wait_until([&] { return take_turn(), ended() == sent; });
    dataplane.tables().endpoints.withdraw(peer);
    wait_until([&] { return take_turn(), roce.reliable().pair_count() == 0; });
    dataplane.stop();
    take_turn();
}

TEST_F(RunningWorkers, CapturesAndBindingsChangeUnderAFlow) {
    const capture::Rings::Shape shape{dataplane.worker_count(), capture::smallest_buffer};
    const Descriptor memory = capture::Rings::allocate(shape).value();
    const auto reader = capture::Rings::map(memory, shape).value();
    const capture::Tap tap{.point = {capture::Tap::Scope::interface, static_cast<std::size_t>(ib0)},
                           .filter = capture::Filter::parse("000600000000ffff").value(),
                           .rings = capture::Rings::map(memory, shape).value()};
    capture::Switchboard switchboard{dataplane};
    std::uint64_t sent = 0;
    std::uint64_t forwarded = 0;
    add_fabric_host(2);
    dataplane.start();
    for (unsigned round = 0; round < 2000 || !(*reader)[0].peek(); ++round) {
        ASSERT_TRUE(switchboard.publish(std::vector(round % 3, tap), {}));
        lan.port().set_aliases({{}, mac(1), eth0}, std::vector(round % 2, mac(7)));
        for (unsigned packet = 0; packet < 8; ++packet) {
            sent += lan.inject(frame) != nullptr ? 1 : 0;
        }
        reclaimer.collect();
        wait_until([&] { return sent - (forwarded += fabric.take_mbufs().size()) < 256; });
    }
    wait_until([&] { return (forwarded += fabric.take_mbufs().size()) == sent; });
}

// A worker may hold an attachment that is newer or older than its queue pairs and its GID entries.
TEST_F(RunningWorkers, AttachmentsComeAndGoUnderMulticast) {
    const GidKey group{gid("239.192.0.1"), multicast_mac(ip("239.192.0.1")), VlanId{7}};
    const Buffer multicast = from_fabric(group, multicast_qpn, with_ipoib_header(Buffer(28)));
    GidEntry tagged = main;
    tagged.key.vlan = group.vlan;
    std::uint64_t sent = 0;
    // The second is the verdict of a worker that has the attachment, and the queue pair as it was before its keys.
    const auto refused = [&] {
        return dataplane.dropped(Drop::group_not_attached) + dataplane.dropped(Drop::gid_not_accepted);
    };
    const auto keep_sending = [&] {
        sent += fabric.inject(multicast) != nullptr ? 1 : 0;
        reclaimer.collect();
    };
    dataplane.start();
    for (unsigned round = 0; round < 200; ++round) {
        const GidIndex entry = roce.add_gid(tagged).value();
        auto member = roce.create_queue_pair(static_cast<std::uint32_t>(ib0), std::nullopt).value();
        ASSERT_TRUE(member->configure({default_pkey, {1}, 2048, {entry}}));
        ASSERT_TRUE(member->attach({.entry = entry, .gid = group.gid, .mac = group.mac}));
        const std::uint64_t offered = dataplane.dropped(Drop::bad_qkey);
        wait_until([&] { return keep_sending(), dataplane.dropped(Drop::bad_qkey) > offered; });
        if (round % 2 == 0) {
            member.reset();
        }
        roce.remove_gid(entry);
    }
    wait_until([&] { return refused() + dataplane.dropped(Drop::bad_qkey) == sent; });
}

using RunningOnAnAdapter = VerbsRig;

// The adapter notes a queue that is used in the wrong state, and the rig a buffer that both threads free.
TEST_F(RunningOnAnAdapter, AQueuePairChangesHandsUnderTraffic) {
    start();
    dataplane.start();
    std::uint64_t sent = 0;
    std::uint64_t transmitted = 0;
    const auto take_turn = [&] {
        transmitted += adapter.transmit().size();
        take_events();
        supervise();
    };
    const auto keep_sending = [&] {
        const std::size_t count = sent - dataplane.counters(0).interfaces[0].received.packets.get() < 64 ? 8 : 0;
        send_out(count);
        sent += count;
        take_turn();
    };
    for (std::uint64_t restarts = 0; restarts < 6; ++restarts) {
        adapter.raise(IBV_EVENT_QP_FATAL, &hardware());
        wait_until([&] { return keep_sending(), port->statistics().restarts > restarts; });
        const std::uint64_t before = transmitted;
        wait_until([&] { return keep_sending(), transmitted > before + 200; });
    }
    const auto dropped = [&] {
        return dataplane.dropped(Drop::queue_pair_down) + dataplane.dropped(Drop::completion_error) +
               dataplane.dropped(Drop::tx_queue_full);
    };
    // A send that was executed is counted too, if its completion was lost with the queue.
    wait_until([&] { return take_turn(), transmitted + dropped() >= sent; });
    wait_until([&] { return take_turn(), lan.port().device().pool().in_use() == 0; });
}

}  // namespace
}  // namespace isthmus::test::running_workers_test
