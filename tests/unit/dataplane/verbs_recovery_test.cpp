// A verbs port under the stand-in adapter's errors and events.
#include <random>
#include <thread>

#include "dataplane/verbs/supervised_pair.hpp"
#include "tests/unit/dataplane/verbs_rig.hpp"

namespace isthmus::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class VerbsRecovery : public VerbsRig {
protected:
    static constexpr unsigned unseen_receives = 16;

    VerbsRecovery() { adapter.queue_blocks = 128; }

    /// Does what the interface does when its port comes back.
    void await_reopening() {
        ASSERT_TRUE(step_until([&] { return port->check_active().has_value(); }));
        ASSERT_TRUE(configure());
        add_peer();
    }
    /// Sends that the adapter has not executed, and receives that no worker has seen.
    void start_busy() {
        start();
        send_out(5);
        run();
        for (unsigned count = 0; count < unseen_receives; ++count) {
            deliver(udp("198.18.0.2", 0));
        }
    }
    void expect_restart(const std::string& cause) {
        const Qpn before = pair->qpn();
        run();
        EXPECT_THAT(only<event::PortNews>(take_events()), SizeIs(1));
        EXPECT_THAT(supervise(), IsEmpty());
        EXPECT_THAT(warnings, ElementsAre(HasSubstr(cause)));
        EXPECT_EQ(port->statistics().restarts, 1U);
        EXPECT_EQ(pair->qpn(), before);
        lan.take();
        EXPECT_EQ(lan.port().device().pool().in_use(), 0U);
        EXPECT_EQ(port->pool().in_use(), 64U);
        expect_forwarding();
    }
    void expect_reopening(const std::string& cause) {
        EXPECT_THAT(supervise(), ElementsAre(PortEvent::down));
        EXPECT_THAT(port->check_active().error().message, HasSubstr(cause));
        adapter.is_present = true;
        await_reopening();
        EXPECT_EQ(port->statistics().reopenings, 1U);
        lan.take();
        EXPECT_EQ(lan.port().device().pool().in_use(), 0U);
        expect_forwarding();
    }

    const AddressVector group{.gid = gid("ff12:401b:ffff::1"), .lid = {0xc000}};
};

TEST_F(VerbsRecovery, AFailedSendRestartsTheQueuePair) {
    start_busy();
    adapter.transmit(2);
    adapter.fail_send(hardware(), IBV_WC_LOC_PROT_ERR);
    expect_restart("a send failed: local protection error (vendor code 0x51)");
    EXPECT_EQ(dataplane.dropped(Drop::completion_error), 1U);
    EXPECT_EQ(dataplane.dropped(Drop::queue_pair_down), 2 + unseen_receives);
}

TEST_F(VerbsRecovery, AFailedReceiveRestartsTheQueuePair) {
    start();
    deliver(udp("198.18.0.2", 0));
    adapter.fail_receive(hardware(), IBV_WC_LOC_LEN_ERR);
    expect_restart("a receive failed: local length error");
    EXPECT_EQ(dataplane.dropped(Drop::completion_error), 1U);
    EXPECT_EQ(port->statistics().traffic.rx_packets, 2U);
}

// The event stops the worker before it has polled anything, as a flush in the other queue may.
TEST_F(VerbsRecovery, ReceivesThatTheWorkerNeverPolledAreCountedAndGiveTheCause) {
    start();
    deliver(udp("198.18.0.2", 0));
    adapter.fail_receive(hardware(), IBV_WC_LOC_LEN_ERR);
    adapter.raise(IBV_EVENT_QP_FATAL, &hardware());
    supervise();
    expect_restart("a receive failed: local length error");
    EXPECT_EQ(dataplane.dropped(Drop::completion_error), 1U);
    EXPECT_EQ(dataplane.dropped(Drop::queue_pair_down), 1U);
}

TEST_F(VerbsRecovery, AFailedSendThatTheWorkerNeverPolledIsCountedOnce) {
    start_busy();
    adapter.fail_send(hardware(), IBV_WC_LOC_PROT_ERR);
    adapter.raise(IBV_EVENT_QP_FATAL, &hardware());
    supervise();
    expect_restart("a send failed: local protection error");
    EXPECT_EQ(dataplane.dropped(Drop::completion_error), 1U);
    EXPECT_EQ(dataplane.dropped(Drop::queue_pair_down), 4 + unseen_receives);
}

TEST_F(VerbsRecovery, AChainOfSendsRefusedHalfwayRestartsTheQueuePair) {
    start_busy();
    adapter.refuses_send_after = 3;
    send_out(8);
    expect_restart("posting a send failed: Cannot allocate memory");
    EXPECT_EQ(dataplane.dropped(Drop::queue_pair_down), 13U);
}

TEST_F(VerbsRecovery, AChainOfReceivesRefusedHalfwayRestartsTheQueuePair) {
    start_busy();
    adapter.refuses_receive_after = 3;
    expect_restart("posting a receive failed");
}

TEST_F(VerbsRecovery, AnUnreadableSendCompletionRestartsTheQueuePair) {
    start_busy();
    adapter.unreadable = hardware().send_cq;
    expect_restart("polling a completion queue failed");
}

TEST_F(VerbsRecovery, AReceiveOutOfOrderRestartsTheQueuePair) {
    start();
    std::swap(hardware().receives[0], hardware().receives[1]);
    deliver(udp("198.18.0.2", 0));
    expect_restart("Protocol error");
}

TEST_F(VerbsRecovery, AQueuePairsEventIsTheCauseAndNotItsFlushes) {
    start_busy();
    adapter.raise(IBV_EVENT_QP_FATAL, &hardware());
    expect_restart("the adapter reports a local work queue catastrophic error");
    EXPECT_EQ(dataplane.dropped(Drop::completion_error), 0U);
}

TEST_F(VerbsRecovery, AFatalErrorReopensTheAdapterWithItsAttachments) {
    start_busy();
    ASSERT_TRUE(pair->attach(group));
    const auto stale = peer_handle();
    const Qpn before = pair->qpn();
    adapter.raise(IBV_EVENT_DEVICE_FATAL);
    expect_reopening("fatal error");
    EXPECT_NE(pair->qpn(), before);
    EXPECT_THAT(hardware().groups, SizeIs(1));

    SendRequest request{copy_to_mbuf(Buffer(8), port->pool().get()).release(), stale.get()};
    port->post_send(dataplane.worker(0), {&request, 1});
    EXPECT_THAT(adapter.transmit(), IsEmpty());
    EXPECT_EQ(dataplane.dropped(Drop::queue_pair_down), 5U + 1);
}

TEST_F(VerbsRecovery, AFailedCompletionQueueReopensTheAdapter) {
    start_busy();
    adapter.raise(IBV_EVENT_CQ_ERR);
    expect_reopening("completion queue");
}

TEST_F(VerbsRecovery, AQueuePairThatCannotBeResetReopensTheAdapter) {
    start_busy();
    adapter.refuses_reset = true;
    adapter.fail_send(hardware(), IBV_WC_GENERAL_ERR);
    run();
    expect_reopening("cannot reset");
}

TEST_F(VerbsRecovery, ARemovedDeviceMayComeBackWithDeeperQueues) {
    adapter.queue_blocks = 8;
    start();
    expect_forwarding();
    adapter.is_present = false;
    EXPECT_THAT(supervise(), ElementsAre(PortEvent::down));
    ASSERT_TRUE(step_until([&] { return !warnings.empty(); }));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("no RDMA port has this GUID")));
    EXPECT_EQ(port->pool().in_use(), 0U);
    adapter.is_present = true;
    adapter.queue_blocks = 128;
    await_reopening();
    for (unsigned round = 0; round < 130; ++round) {
        expect_forwarding();
    }
}

TEST_F(VerbsRecovery, PortEventsAreReportedAndRestartNothing) {
    start();
    const auto after = [&](ibv_event_type type) {
        adapter.raise(type);
        return supervise();
    };
    adapter.port.state = IBV_PORT_DOWN;
    EXPECT_THAT(after(IBV_EVENT_PORT_ERR), ElementsAre(PortEvent::down));
    adapter.port.state = IBV_PORT_ACTIVE;
    EXPECT_THAT(after(IBV_EVENT_PORT_ACTIVE), ElementsAre(PortEvent::active));
    adapter.port.lid = 6;
    EXPECT_THAT(after(IBV_EVENT_LID_CHANGE), ElementsAre(PortEvent::address_change));
    adapter.gid.bytes[7] = 1;
    EXPECT_THAT(after(IBV_EVENT_GID_CHANGE), ElementsAre(PortEvent::address_change));
    EXPECT_THAT(after(IBV_EVENT_CLIENT_REREGISTER), ElementsAre(PortEvent::manager_change));
    EXPECT_THAT(after(IBV_EVENT_SM_CHANGE), ElementsAre(PortEvent::manager_change));
    EXPECT_THAT(after(IBV_EVENT_COMM_EST), IsEmpty());
    expect_forwarding();
    EXPECT_EQ(port->statistics().restarts, 0U);
}

TEST_F(VerbsRecovery, TheQueuePairFollowsItsPkeyAndStopsWithoutIt) {
    start();
    const auto change_to = [&](std::vector<std::uint16_t> pkeys) {
        adapter.pkeys = std::move(pkeys);
        adapter.raise(IBV_EVENT_PKEY_CHANGE);
        EXPECT_THAT(supervise(), ElementsAre(PortEvent::pkey_change));
        run();
        supervise();
    };
    change_to({0x8001, 0xffff});
    EXPECT_EQ(hardware().pkey_index, 1);
    expect_forwarding();
    change_to({0x8001, 0x8002});
    EXPECT_EQ(hardware().state, IBV_QPS_RESET);
    EXPECT_EQ(port->pool().in_use(), 0U);
    EXPECT_THAT(configure().error().message, HasSubstr("not in the port's table"));
}

TEST_F(VerbsRecovery, AttachmentsAreCountedAndARefusedOneIsMadeLater) {
    adapter.most_groups = 1;
    start();
    const AddressVector other{.gid = gid("ff12:401b:ffff::2"), .lid = {0xc001}};
    ASSERT_TRUE(pair->attach(group));
    ASSERT_TRUE(pair->attach(group));
    EXPECT_THAT(pair->attach(other).error().message, HasSubstr("holds 1 groups"));
    pair->detach(group);
    EXPECT_THAT(hardware().groups, ElementsAre(testing::Key(group.gid)));
    pair->detach(group);
    supervise();
    EXPECT_THAT(hardware().groups, ElementsAre(testing::Key(other.gid)));
}

TEST_F(VerbsRecovery, WhatCannotBeOpenedNamesItsCause) {
    settings.adapter = {"stand_in1"};
    EXPECT_THAT(open().error().message, HasSubstr("this machine has stand_in0"));
    settings.adapter = {stand_in::device_name, 2};
    EXPECT_THAT(open().error().message, HasSubstr("no port 2"));
    settings.adapter = {.guid = Guid{7}};
    EXPECT_THAT(open().error().message, HasSubstr("no RDMA port has this GUID"));
    settings.adapter = {.guid = guid_in(adapter.gid)};
    adapter.refuses_memory = true;
    EXPECT_THAT(open().error().message, HasSubstr("refuses to register"));
}

TEST_F(VerbsRecovery, SendsThatNeverCompleteRestartTheQueuePair) {
    const std::shared_ptr<const verbs::Adapter> opened = verbs::Adapter::open(settings.adapter).value();
    const verbs::Session session{opened, verbs::MemoryKeys::register_pools(*opened).value()};
    const PortInfo info = opened->query_port().value();
    const verbs::GidMirror gids{{}};
    rte_mempool* const pool = lan.port().device().pool().get();
    const auto warn = [&](const std::string& text) { warnings.push_back(text); };
    verbs::SupervisedPair supervised{{info, gids, reclaimer, dataplane.channel().drops(), warn}, 0, pool};
    ASSERT_TRUE(supervised.open(session, 8));
    const auto claimed = supervised.claim(0);
    ASSERT_TRUE(claimed->configure({default_pkey, qkey, 2048, gids.indexes()}));
    const auto handle = claimed->create_address_handle({.entry = gids.indexes()[0], .lid = {9}}, {0x49}).value();
    SendRequest request{copy_to_mbuf(Buffer(8), pool).release(), handle.get()};
    supervised.queues().post(dataplane.worker(0), {&request, 1});

    const auto restarts_at = [&](Duration time) {
        Burst<Completion> none;
        EXPECT_TRUE(supervised.maintain(Instant{1h} + time));
        supervised.queues().poll(dataplane.worker(0), none);
        EXPECT_TRUE(supervised.maintain(Instant{1h} + time));
        return supervised.restarts();
    };
    EXPECT_EQ(restarts_at(0s), 0U);
    EXPECT_EQ(restarts_at(1999ms), 0U);
    EXPECT_EQ(restarts_at(2s), 1U);
    EXPECT_EQ(restarts_at(1min), 1U);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("no send has completed for 2 s")));
    supervised.queues().seize();
    supervised.close();
}

class VerbsWalk : public VerbsRecovery, public testing::WithParamInterface<unsigned> {};

// Every packet for the fabric leaves or is counted, and the rig checks the buffers and the stand-in's rules.
TEST_P(VerbsWalk, NoOrderOfEventsLosesABufferOrTheLink) {
    settings.workers = {0, 1};
    settings.first_owner = GetParam();
    start();
    std::mt19937 random{GetParam()};
    const auto below = [&](unsigned limit) { return static_cast<unsigned>(random() % limit); };
    std::size_t offered = 0;
    std::size_t left = 0;
    const std::vector<std::function<void()>> usual{
        [&] { dataplane.worker(0).step(); },
        [&] { dataplane.worker(1).step(); },
        [&] { supervise(); },
        [&] { left += adapter.transmit(below(80)).size(); },
        [&] {
            const unsigned count = below(20);
            send_out(count, 40 + below(200));
            offered += count;
        },
        [&] {
            for (unsigned count = below(20); count != 0 && !adapter.pairs.empty(); --count) {
                deliver(udp("198.18.0.2", count));
            }
            lan.take();
        },
        [&] {
            if (port->check_active() && configure()) {  // which also cuts the wait before a restart short
                add_peer();
            }
        },
    };
    const std::vector<std::function<void()>> rare{
        [&] { adapter.fail_send(hardware(), IBV_WC_LOC_QP_OP_ERR); },
        [&] { adapter.fail_receive(hardware(), IBV_WC_LOC_PROT_ERR); },
        [&] { adapter.raise(IBV_EVENT_QP_ACCESS_ERR, &hardware()); },
        [&] { adapter.refuses_send_after = below(10); },
        [&] { adapter.refuses_receive_after = below(80); },
        [&] { pair->reset(); },
        [&] { std::ignore = pair->attach(group); },
        [&] { pair->detach(group); },
        [&] {
            std::swap(adapter.pkeys[0], adapter.pkeys[1]);
            adapter.raise(IBV_EVENT_PKEY_CHANGE);
        },
    };
    for (unsigned life = 1; life <= 2; ++life) {
        for (unsigned step = 0; step < 3000; ++step) {
            const auto& actions = below(30) == 0 && !adapter.pairs.empty() ? rare : usual;
            actions[below(actions.size())]();
        }
        adapter.refuses_send_after = adapter.refuses_receive_after = std::nullopt;
        adapter.raise(IBV_EVENT_DEVICE_FATAL);
        EXPECT_THAT(supervise(), Contains(PortEvent::down));
        await_reopening();
    }
    lan.take();
    expect_forwarding();
    supervise();
    EXPECT_TRUE(reclaimer.is_empty());
    EXPECT_GT(port->statistics().restarts, 20U);
    EXPECT_GT(left, offered / 4);
    // A send that was executed just before a reset has both left and been counted.
    EXPECT_GE(left + dataplane.dropped(Drop::queue_pair_down) + dataplane.dropped(Drop::tx_queue_full) +
                  dataplane.dropped(Drop::completion_error),
              offered);
}

INSTANTIATE_TEST_SUITE_P(, VerbsWalk, testing::Values(0, 1));

}  // namespace
}  // namespace isthmus::test
