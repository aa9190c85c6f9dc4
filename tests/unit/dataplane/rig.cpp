#include "tests/unit/dataplane/rig.hpp"

#include <rte_eth_ring.h>
#include <sched.h>

#include <thread>

#include <isthmus/icrc.hpp>

#include "dataplane/dpdk/eal.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/base/overloaded.hpp"
#include "lib/net/ethernet.hpp"

namespace {
thread_local std::size_t allocations = 0;
}  // namespace

// The rest of the family calls these. They stay out of line, so that the compiler sees no new paired with free().
[[gnu::noinline]] void* operator new(std::size_t size) {
    ++allocations;
    return std::malloc(size);
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
    return operator new(size);
}
[[gnu::noinline]] void operator delete(void* pointer) noexcept {
    std::free(pointer);
}
[[gnu::noinline]] void operator delete(void* pointer, std::size_t /*size*/) noexcept {
    std::free(pointer);
}

namespace isthmus::test {
namespace {

class DpdkEnvironment : public testing::Environment {
public:
    void SetUp() override {
        cpu_set_t allowed;
        sched_getaffinity(0, sizeof allowed, &allowed);
        std::vector<unsigned> cpus;
        for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
            if (CPU_ISSET(cpu, &allowed)) {
                cpus.push_back(cpu);
            }
        }
        auto started = Eal::start({.instance = "isthmus-unit-" + std::to_string(getpid()),
                                   .control_cpu = cpus.front(),
                                   .worker_cpus = {cpus.back(), cpus.back()},
                                   .hugepages = false,
                                   .memory = 512 << 20});
        ASSERT_TRUE(started) << started.error().message;
        eal_ = std::move(*started);
    }
    void TearDown() override { eal_.reset(); }

private:
    std::unique_ptr<Eal> eal_;
};

const auto* const environment = testing::AddGlobalTestEnvironment(new DpdkEnvironment);

rte_ring* create_ring() {
    return rte_ring_create(unique_name("wire").c_str(), 2048, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
}

}  // namespace

std::size_t heap_allocations() {
    return allocations;
}

bool comes_true(const std::function<bool()>& condition, const std::function<void()>& meanwhile) {
    for (const Instant limit = std::chrono::steady_clock::now() + std::chrono::minutes{1}; !condition();) {
        if (std::chrono::steady_clock::now() > limit) {
            return false;
        }
        meanwhile();
        std::this_thread::yield();
    }
    return true;
}

Wire::Wire(Dataplane& dataplane, MacAddress mac, std::vector<std::size_t> workers)
    : to_port_(create_ring(), rte_ring_free), from_port_(create_ring(), rte_ring_free) {
    const std::string name = unique_name("test");
    rte_ring* const rx = to_port_.get();
    rte_ring* const tx = from_port_.get();
    rte_eth_from_rings(name.c_str(), &rx, 1, &tx, 1, 0);
    auto device = Device::open({"net_ring_" + name, mac, 4200, std::move(workers), dataplane.worker_count()});
    port_ = std::make_unique<EthernetPort>(dataplane.next_port_index(), std::move(device.value()),
                                           dataplane.tables().reclaimer);
}

rte_mbuf* Wire::inject(Bytes frame, std::size_t first_segment) {
    rte_mempool* const pool = port_->device().pool().get();
    OwnedMbuf mbuf = copy_to_mbuf(frame.first(std::min(frame.size(), first_segment)), pool);
    if (first_segment < frame.size()) {
        rte_pktmbuf_chain(mbuf.get(), copy_to_mbuf(frame.subspan(first_segment), pool).release());
    }
    return rte_ring_enqueue(to_port_.get(), mbuf.get()) == 0 ? mbuf.release() : nullptr;
}

std::vector<OwnedMbuf> Wire::take_mbufs() {
    std::vector<OwnedMbuf> frames;
    for (void* mbuf = nullptr; rte_ring_dequeue(from_port_.get(), &mbuf) == 0;) {
        frames.emplace_back(static_cast<rte_mbuf*>(mbuf));
    }
    return frames;
}

std::vector<Buffer> Wire::take() {
    std::vector<Buffer> frames;
    for (const OwnedMbuf& mbuf : take_mbufs()) {
        frames.push_back(copy_from_mbuf(mbuf.get()));
    }
    return frames;
}

Rig::Rig(std::size_t fabric_worker) : fabric(dataplane, mac(0x11), {fabric_worker}) {
    Tables& tables = dataplane.tables();
    tables.publish(eth0, {.routes = &tables.vrfs[0], .mtu = 1500, .forwards = true});
    tables.publish(ib0, {.routes = &tables.vrfs[0], .mtu = 2044, .forwards = true, .is_ipoib = true});
    tables.vrfs[0].set(prefix("198.18.0.0/24"), &to_lan_);
    tables.vrfs[0].set(prefix("198.18.1.0/24"), &to_fabric_);
    tables.vrfs[0].set(prefix("198.19.0.0/16"), &to_fabric_);
    lan.port().bind({{}, mac(1), eth0});
    EXPECT_TRUE(queue_pair->configure({default_pkey, qkey, 2048, {main_index}}));
    dataplane.serve({&lan.port(), &ipoib});
}

void Rig::TearDown() {
    dataplane.stop();
    take_events();
    for (Wire* wire : {&lan, &fabric}) {
        EXPECT_THAT(wire->take(), testing::IsEmpty());
    }
    EXPECT_EQ(lan.port().device().pool().in_use(), 0U);
    EXPECT_EQ(fabric.port().device().pool().in_use(), 0U);
    EXPECT_EQ(dataplane.spare_pool().in_use(), 0U);
    EXPECT_EQ(dataplane.channel().pool().in_use(), 0U);
}

void Rig::run() {
    for (bool busy = true; busy;) {
        busy = dataplane.worker(0).step();
        busy = dataplane.worker(1).step() || busy;
    }
}

std::vector<Event> Rig::take_events() {
    std::vector<Event> events;
    while (dataplane.channel().receive([&](const Event& event) { events.push_back(event); }) != 0) {
    }
    const Overloaded free_mbuf{[](const event::Miss&) {},
                               [](const event::PortNews&) {},
                               [](const event::ConnectionChanged&) {},
                               [](const event::WorkDone& done) { rte_pktmbuf_free(done.mbuf); },
                               [](const event::MadArrived& mad) { rte_pktmbuf_free(mad.mbuf); },
                               [](const event::LabStatusArrived& status) { rte_pktmbuf_free(status.mbuf); },
                               [](const auto& other) { rte_pktmbuf_free(other.packet.mbuf); }};
    for (const Event& event : events) {
        std::visit(free_mbuf, event);
    }
    return events;
}

void Rig::add_lan_host(std::uint8_t host, std::uint16_t mtu) {
    dataplane.tables().endpoints.publish(Destination::neighbor(eth0, Be32{0xc6120000U + host}),
                                         lan.port().make_endpoint({{}, mac(1), eth0}, mac(host), mtu));
}

void Rig::add_fabric_host(std::uint8_t host) {
    dataplane.tables().endpoints.publish(Destination::neighbor(ib0, Be32{0xc6120100U + host}), fabric_endpoint(host));
}

std::unique_ptr<Endpoint> Rig::fabric_endpoint(std::uint8_t host) {
    const AddressVector to{.entry = main_index, .gid = Gid::from_ipv4({192, 0, 2, host}), .mac = mac(host)};
    return ipoib.make_endpoint(ib0, queue_pair->create_address_handle(to, Qpn{0x49}).value(), 2044);
}

Buffer Rig::udp(const std::string& destination, std::uint8_t mark, std::size_t size) {
    Ipv4Header header{.total_length = static_cast<std::uint16_t>(size),
                      .hop_limit = 64,
                      .protocol = IpProtocol::udp,
                      .source = ip("203.0.113.1").ipv4(),
                      .destination = ip(destination).ipv4()};
    set_checksum(header);
    Buffer packet(size, mark);
    store(packet.data(), header);
    return packet;
}

Buffer Rig::from_lan(Bytes packet) {
    Buffer frame(sizeof(EthernetHeader));
    EthernetAddressing{mac(1), mac(2)}.write(frame.data(), EtherType::ipv4);
    append(frame, packet);
    return frame;
}

Buffer Rig::from_fabric(const GidKey& to, Qpn qpn, Bytes payload, const char* source) {
    const Qkey key = qpn == general_services_qpn ? general_services_qkey : qkey;
    return roce_frame({gid(source), mac(2), to.vlan, to.version}, {.gid = to.gid, .mac = to.mac},
                      {Qpn{0x49}, qpn, default_pkey, key}, payload);
}

Buffer Rig::with_ipoib_header(Bytes packet) {
    Buffer payload{0x08, 0, 0, 0};
    append(payload, packet);
    return payload;
}

Buffer Rig::unwrap(Bytes frame) {
    constexpr std::size_t headers = 14 + 20 + 8 + 12 + 8 + 4;
    EXPECT_TRUE(Icrc(NetworkType::roce_v2_ipv4, frame.subspan(14)).verifies());
    const Bytes packet = parse_ip(frame.subspan(headers)).value().whole;
    EXPECT_EQ(frame.size(), headers + packet.size() + HeaderTemplate::pad_for(packet.size()) + icrc_size);
    return {packet.begin(), packet.end()};
}

}  // namespace isthmus::test
