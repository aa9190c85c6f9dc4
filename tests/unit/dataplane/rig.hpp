// A data plane on DPDK's ring devices, which a test steps by hand or runs on real lcores.
#pragma once

#include "dataplane/dataplane.hpp"
#include "dataplane/dpdk/mbuf.hpp"
#include "dataplane/fabric/roce_port.hpp"
#include "dataplane/ipoib/ipoib_port.hpp"
#include "tests/unit/lib/support.hpp"

struct rte_ring;

namespace isthmus::test {

/// Of the calling thread, so far.
std::size_t heap_allocations();

/// Within a minute of real time.
bool comes_true(const std::function<bool()>& condition, const std::function<void()>& meanwhile);

/// The far end of a port with one queue.
class Wire {
public:
    Wire(Dataplane& dataplane, MacAddress mac, std::vector<std::size_t> workers);

    /// The frame is chained if `first_segment` is shorter than it. Null if the ring is full.
    rte_mbuf* inject(Bytes frame, std::size_t first_segment = SIZE_MAX);
    std::vector<OwnedMbuf> take_mbufs();
    std::vector<Buffer> take();

    EthernetPort& port() { return *port_; }

private:
    using OwnedRing = std::unique_ptr<rte_ring, void (*)(rte_ring*)>;

    OwnedRing to_port_;
    OwnedRing from_port_;
    std::unique_ptr<EthernetPort> port_;
};

/// Ethernet 198.18.0.0/24 and IPoIB 198.18.1.0/24, with two workers. Every test ends with all buffers returned.
class Rig : public testing::Test {
protected:
    static constexpr InterfaceId eth0{0};
    static constexpr InterfaceId ib0{1};
    static constexpr Qkey qkey{0xb1b};

    /// The first worker owns both ports, unless the second is given the fabric.
    explicit Rig(std::size_t fabric_worker = 0);
    void TearDown() override;

    /// Steps the workers until they have nothing to do.
    void run();
    std::vector<Event> take_events();
    void add_lan_host(std::uint8_t host, std::uint16_t mtu = 1500);
    void add_fabric_host(std::uint8_t host);
    std::unique_ptr<Endpoint> fabric_endpoint(std::uint8_t host);

    /// A UDP packet whose every payload byte is `mark`.
    static Buffer udp(const std::string& destination, std::uint8_t mark, std::size_t size = 64);
    static Buffer from_lan(Bytes packet);
    static Buffer from_fabric(const GidKey& to, Qpn qpn, Bytes payload, const char* source = "192.0.2.2");
    static Buffer with_ipoib_header(Bytes packet);
    /// The IP packet in a RoCEv2/IPv4 frame, after checking its ICRC.
    static Buffer unwrap(Bytes frame);

    Dataplane dataplane{{.workers = 2, .interfaces = 2, .neighbors = 1024}};
    Wire lan{dataplane, mac(1), {0}};
    Wire fabric;
    RocePort roce{fabric.port(), dataplane.tables().reclaimer, dataplane.channel()};
    IpoibPort ipoib{dataplane.next_port_index(), roce, dataplane.worker_count()};
    const GidEntry main{{gid("192.0.2.1"), mac(0x11)}, 120};
    const GidIndex main_index = roce.add_gid(main).value();
    std::unique_ptr<QueuePair> queue_pair = ipoib.create_queue_pair(ib0, Qpn{0x48}).value();

private:
    const NextHopGroup to_lan_{.hops = {{eth0}}};
    const NextHopGroup to_fabric_{.hops = {{ib0}}};
};

}  // namespace isthmus::test
