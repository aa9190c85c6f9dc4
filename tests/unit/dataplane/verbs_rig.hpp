// The rig, with its IPoIB interface on a verbs port of the stand-in adapter.
#pragma once

#include "dataplane/verbs/verbs_port.hpp"
#include "dataplane/worker/worker.hpp"
#include "tests/unit/dataplane/rig.hpp"
#include "tests/unit/stand_in/adapter.hpp"

namespace isthmus::test {

/// A base of its own, so that it outlives the address handles in the rig's tables.
class WithAdapter {
public:
    WithAdapter(const WithAdapter&) = delete;
    WithAdapter& operator=(const WithAdapter&) = delete;

protected:
    explicit WithAdapter(LinkLayer link_layer) : adapter(link_layer) {}
    ~WithAdapter() {
        EXPECT_THAT(adapter.misuses, testing::IsEmpty());
        EXPECT_EQ(adapter.objects, 0U);
    }

    stand_in::Adapter adapter;
};

class VerbsRig : protected WithAdapter, public Rig {
protected:
    explicit VerbsRig(LinkLayer link_layer = LinkLayer::infiniband) : WithAdapter(link_layer) {}

    void TearDown() override {
        dataplane.stop();
        if (port) {
            run();
            port->stop();
            lan.take();
        }
        Rig::TearDown();
        expect_each_once(lan.port().device().pool());
        if (port) {
            expect_each_once(port->pool());
        }
    }

    /// Once the test has set up the adapter and the settings.
    Result<> open() {
        const auto warn = [this](const std::string& text) { warnings.push_back(text); };
        return VerbsPort::open(settings, reclaimer, dataplane.channel(), warn).and_then([&](auto&& opened) {
            port = std::forward<decltype(opened)>(opened);
            link = std::make_unique<IpoibPort>(dataplane.next_port_index(), *port, dataplane.worker_count());
            pair = link->create_queue_pair(ib0, std::nullopt).value();
            dataplane.serve({&lan.port(), link.get()});
            return port->start();
        });
    }
    /// With host 2 on each side.
    void start() {
        const Result<> started = open().and_then([&] { return configure(); });
        ASSERT_TRUE(started) << started.error().message;
        EXPECT_THAT(supervise(), testing::ElementsAre(PortEvent::active));
        add_lan_host(2);
        add_peer();
    }
    Result<> configure(Pkey pkey = default_pkey, bool has_own_qkey = false) {
        return pair->configure({pkey, qkey, 2048, port->mirror().indexes(), has_own_qkey});
    }

    /// One turn of the control thread.
    std::vector<PortEvent> supervise() {
        std::vector<PortEvent> events;
        while (const auto event = port->poll_event()) {
            events.push_back(*event);
        }
        reclaimer.collect();
        return events;
    }
    bool step_until(const std::function<bool()>& condition) {
        return comes_true(condition, [this] {
            run();
            supervise();
        });
    }

    AddressVector peer_address() {
        AddressVector to{.entry = port->mirror().indexes().front(), .gid = gid("fe80::2"), .lid = {9}};
        if (port->link_layer() == LinkLayer::ethernet) {
            to.gid = gid("192.0.2.2");
            to.resolved = port->resolver_for(to).value()().value();
        }
        return to;
    }
    std::unique_ptr<AddressHandle> peer_handle() { return pair->create_address_handle(peer_address(), {0x49}).value(); }
    void add_peer() { dataplane.tables().endpoints.publish(peer, link->make_endpoint(ib0, peer_handle(), 2044)); }

    stand_in::Pair& hardware() { return *adapter.pairs.at(0); }
    /// Has the LAN send numbered packets to the peer.
    void send_out(std::size_t count, std::size_t size = 200) {
        for (std::size_t mark = 0; mark < count; ++mark) {
            lan.inject(from_lan(udp("198.18.1.2", mark, size)));
        }
    }
    const std::uint8_t* deliver(Bytes packet, Bytes header = {}) {
        return adapter.deliver(hardware(), header, with_ipoib_header(packet), {.src_qp = 0x49, .slid = 9});
    }
    void expect_forwarding() {
        send_out(1);
        EXPECT_NE(deliver(udp("198.18.0.2", 1)), nullptr);
        run();
        EXPECT_THAT(adapter.transmit(), testing::SizeIs(1));
        EXPECT_THAT(lan.take(), testing::SizeIs(1));
        run();
    }

    const Destination peer = Destination::neighbor(ib0, ip("198.18.1.2").ipv4());
    Reclaimer& reclaimer = dataplane.tables().reclaimer;
    VerbsSettings settings{.adapter = {stand_in::device_name}, .queue_pairs = 1, .workers = {0}, .worker_count = 2};
    std::vector<std::string> warnings;
    std::unique_ptr<VerbsPort> port;
    std::unique_ptr<IpoibPort> link;
    std::unique_ptr<QueuePair> pair;

private:
    /// A pool's own count hides a buffer that was freed twice.
    static void expect_each_once(const Pool& pool) {
        EXPECT_EQ(pool.in_use(), 0U);
        std::size_t free = rte_mempool_get_ops(pool.get()->ops_index)->get_count(pool.get());
        for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; ++lcore) {
            free += rte_mempool_default_cache(pool.get(), lcore)->len;
        }
        EXPECT_EQ(free, pool.size());
    }
};

}  // namespace isthmus::test
