// What one worker spends on a packet between Ethernet and IPoIB: through a verbs port on a do-nothing verbs device,
// and through the software RoCE port on a do-nothing Ethernet device. No adapter's or driver's work is in either.
//
// Each device keeps 1024 receive buffers and uses them in turn, writes only a packet's first 128 bytes, and completes
// every send at once. The two paths take turns in short slices, so that both meet the same changes in CPU speed.
#include <rte_ethdev.h>

#include <algorithm>

#include "dataplane/dataplane.hpp"
#include "dataplane/fabric/roce_port.hpp"
#include "dataplane/ipoib/ipoib_port.hpp"
#include "dataplane/verbs/verbs_port.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/ethernet.hpp"
#include "tests/bench/environment.hpp"
#include "tests/unit/lib/support.hpp"
#include "tests/unit/stand_in/adapter.hpp"

namespace isthmus::test {
namespace {

constexpr std::size_t depth = 1024;
constexpr std::size_t written_bytes = 128;
constexpr Qkey qkey{0xb1b};
constexpr InterfaceId eth0{0};
constexpr InterfaceId ib0{1};

struct IdleDevice {
    Buffer arriving;  // over and over; empty for silence
    std::size_t size = 0;
    std::uint64_t taken = 0;
    std::uint64_t sent = 0;

    void receive(Bytes packet) {
        size = packet.size();
        arriving.assign(packet.begin(), packet.end());
        arriving.resize(std::max(size, written_bytes));
    }
};

struct IdleEthernet : IdleDevice {
    rte_mempool* pool = nullptr;
    std::array<rte_mbuf*, depth> buffers{};
    void* self = this;  // as DPDK's list of queues

    /// Takes over the data path of a port that has been started.
    explicit IdleEthernet(const Device& device) : pool(device.pool().get()) {
        rte_pktmbuf_alloc_bulk(pool, buffers.data(), depth);
        auto& operations = rte_eth_fp_ops[device.id()];
        operations.rxq.data = operations.txq.data = &self;
        operations.rx_pkt_burst = [](void* queue, rte_mbuf** frames, std::uint16_t /*room*/) {
            return static_cast<IdleEthernet*>(queue)->take(frames);
        };
        operations.tx_pkt_burst = [](void* queue, rte_mbuf** frames, std::uint16_t count) {
            static_cast<IdleEthernet*>(queue)->sent += count;
            rte_pktmbuf_free_bulk(frames, count);
            return count;
        };
    }

    std::uint16_t take(rte_mbuf** frames) {
        if (size == 0) {
            return 0;
        }
        rte_mbuf** const next = &buffers[std::exchange(taken, taken + burst_size) % depth];
        for (std::size_t i = 0; i < burst_size; ++i) {
            frames[i] = next[i];
            frames[i]->pkt_len = frames[i]->data_len = size;
            std::memcpy(data_of(frames[i]), arriving.data(), written_bytes);
        }
        rte_pktmbuf_alloc_bulk(pool, next, burst_size);
        return burst_size;
    }

    /// The ICRC covers the bytes that take() does not write.
    void fill_buffers() {
        const auto fill = [](rte_mempool* /*pool*/, void* frame, void* mbuf, unsigned /*index*/) {
            auto* const room = static_cast<std::uint8_t*>(static_cast<rte_mbuf*>(mbuf)->buf_addr);
            std::ranges::copy(*static_cast<Buffer*>(frame), room + RTE_PKTMBUF_HEADROOM);
        };
        rte_mempool_obj_iter(pool, fill, &arriving);
    }
};

struct IdleVerbs : IdleDevice {
    std::array<std::uint64_t, depth> buffers{};
    std::uint64_t posted = 0;
    std::optional<std::uint64_t> last_send;
    const ibv_cq* send_completions = nullptr;
} idle_verbs;

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
    for (; request != nullptr; request = request->next) {
        idle_verbs.last_send = request->wr_id;
        ++idle_verbs.sent;
    }
    idle_verbs.send_completions = pair->send_cq;
    return 0;
}

int post_receive(ibv_qp* /*pair*/, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
    for (; request != nullptr; request = request->next) {
        idle_verbs.buffers[idle_verbs.posted++ % depth] = request->sg_list->addr;
    }
    return 0;
}

int poll_completions(ibv_cq* queue, int room, ibv_wc* completions) {
    if (queue == idle_verbs.send_completions) {
        *completions = {.wr_id = idle_verbs.last_send.value_or(0)};
        return std::exchange(idle_verbs.last_send, std::nullopt) ? 1 : 0;
    }
    if (idle_verbs.size == 0) {
        return 0;
    }
    for (ibv_wc& completion : std::span{completions, static_cast<std::size_t>(room)}) {
        std::memcpy(std::bit_cast<void*>(idle_verbs.buffers[idle_verbs.taken % depth]), idle_verbs.arriving.data(),
                    written_bytes);
        completion.wr_id = idle_verbs.taken++;
        completion.status = IBV_WC_SUCCESS;
        completion.byte_len = idle_verbs.size;
        completion.src_qp = 0x49;
        completion.wc_flags = IBV_WC_GRH;
    }
    return room;
}

/// `front`, and behind it an IPv4 packet of `size` bytes.
Buffer with_packet(Buffer front, const char* source, const char* destination, std::size_t size) {
    Ipv4Header header{.total_length = static_cast<std::uint16_t>(size),
                      .hop_limit = 64,
                      .protocol = IpProtocol::udp,
                      .source = ip(source).ipv4(),
                      .destination = ip(destination).ipv4()};
    set_checksum(header);
    append(front, bytes_of(header));
    front.resize(front.size() + size - sizeof header);
    return front;
}

VerbsSettings verbs_settings() {
    VerbsSettings settings{.gids = {{{{gid("192.0.2.1")}, 120}}}, .queue_pairs = 1, .workers = {0}};
    settings.adapter.device = stand_in::device_name;
    return settings;
}

double cpu_nanoseconds() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e9 * static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec);
}

enum class Direction : std::uint8_t { to_fabric, from_fabric };

/// Both fabric ports speak RoCEv2 over IPv4, as 192.0.2.1.
class Gateway {
public:
    Gateway() {
        Tables& tables = dataplane_.tables();
        tables.publish(eth0, {.routes = &tables.vrfs[0], .mtu = 1500, .forwards = true});
        tables.publish(ib0, {.routes = &tables.vrfs[0], .mtu = 2044, .forwards = true, .is_ipoib = true});
        tables.vrfs[0].set(prefix("198.18.0.0/24"), &to_lan_);
        tables.vrfs[0].set(prefix("198.18.1.0/24"), &to_fabric_);
        lan_.bind({{}, mac(1), eth0});
        tables.endpoints.publish(Destination::neighbor(eth0, ip("198.18.0.2").ipv4()),
                                 lan_.make_endpoint({{}, mac(1), eth0}, mac(2), 1500));

        add_peer(roce_link_, *roce_pair_, "198.18.1.2", {roce_.add_gid(own_).value(), gid("192.0.2.2"), {}, mac(2)});
        insist(verbs_->start());
        AddressVector to{verbs_->mirror().indexes().front(), gid("192.0.2.2")};
        to.resolved = verbs_->resolver_for(to).value()().value();
        add_peer(verbs_link_, *verbs_pair_, "198.18.1.3", to);
    }

    /// CPU nanoseconds for each packet. Nothing unless every packet was forwarded.
    std::optional<double> time_slice(bool by_verbs, Direction direction, std::size_t size) {
        constexpr std::size_t rounds = 256;
        IdleDevice& fabric = by_verbs ? static_cast<IdleDevice&>(idle_verbs) : underlay_device_;
        IdleDevice& source = direction == Direction::to_fabric ? lan_device_ : fabric;
        const IdleDevice& sink = direction == Direction::to_fabric ? fabric : lan_device_;
        dataplane_.serve({&lan_, by_verbs ? &verbs_link_ : &roce_link_});
        source.receive(arriving(by_verbs, direction, size));
        if (&source == &underlay_device_ && std::exchange(filled_for_, size) != size) {
            underlay_device_.fill_buffers();
        }
        run(2 * depth / burst_size);  // the other path has had the caches
        const std::uint64_t sent_before = sink.sent;
        const double start = cpu_nanoseconds();
        run(rounds);
        const double cost = (cpu_nanoseconds() - start) / (rounds * burst_size);
        source.receive({});
        run(1);
        return sink.sent - sent_before == rounds * burst_size ? std::optional{cost} : std::nullopt;
    }

private:
    EthernetPort ethernet(const char* device, MacAddress address) {
        return {dataplane_.next_port_index(), Device::open({device, address, 2200, {0}}).value(), reclaimer_};
    }

    void add_peer(IpoibPort& link, QueuePair& pair, const char* address, const AddressVector& to) {
        insist(pair.configure({default_pkey, qkey, 2048, {to.entry}}));
        dataplane_.tables().endpoints.publish(
            Destination::neighbor(ib0, ip(address).ipv4()),
            link.make_endpoint(ib0, pair.create_address_handle(to, Qpn{0x49}).value(), 2044));
    }

    Buffer arriving(bool by_verbs, Direction direction, std::size_t size) const {
        if (direction == Direction::to_fabric) {
            Buffer header(sizeof(EthernetHeader));
            EthernetAddressing{mac(1), mac(2)}.write(header.data(), EtherType::ipv4);
            return with_packet(header, "198.18.0.2", by_verbs ? "198.18.1.3" : "198.18.1.2", size);
        }
        const Buffer payload = with_packet({0x08, 0, 0, 0}, "198.18.1.2", "198.18.0.2", size);
        if (!by_verbs) {
            return roce_frame({gid("192.0.2.2"), mac(2)}, {.gid = own_.key.gid, .mac = own_.key.mac},
                              {Qpn{0x49}, roce_pair_->qpn(), default_pkey, qkey}, payload);
        }
        Buffer datagram = with_packet(Buffer(20), "192.0.2.2", "192.0.2.1", sizeof(Ipv4Header));
        append(datagram, payload);
        return datagram;
    }

    void run(std::size_t rounds) {
        for (Worker& worker = dataplane_.worker(0); rounds != 0; --rounds) {
            worker.step();
        }
    }

    const NextHopGroup to_lan_{.hops = {{eth0}}};
    const NextHopGroup to_fabric_{.hops = {{ib0}}};
    const GidEntry own_{{gid("192.0.2.1"), mac(0x11)}, 120};
    Dataplane dataplane_{{.interfaces = 2, .neighbors = 1024}};
    Reclaimer& reclaimer_ = dataplane_.tables().reclaimer;
    EthernetPort lan_ = ethernet("net_null0", mac(1));
    EthernetPort underlay_ = ethernet("net_null1", own_.key.mac);
    IdleEthernet lan_device_{lan_.device()};
    IdleEthernet underlay_device_{underlay_.device()};
    std::size_t filled_for_ = 0;

    RocePort roce_{underlay_, reclaimer_, dataplane_.channel()};
    IpoibPort roce_link_{dataplane_.next_port_index(), roce_, 1};
    std::unique_ptr<QueuePair> roce_pair_ = roce_link_.create_queue_pair(ib0, std::nullopt).value();
    const VerbsSettings settings_ = verbs_settings();
    std::unique_ptr<VerbsPort> verbs_ =
        VerbsPort::open(settings_, reclaimer_, dataplane_.channel(), [](const std::string& warning) {
            std::cerr << warning << '\n';
        }).value();
    IpoibPort verbs_link_{dataplane_.next_port_index(), *verbs_, 1};
    std::unique_ptr<QueuePair> verbs_pair_ = verbs_link_.create_queue_pair(ib0, std::nullopt).value();
};

/// The costs are those that the fastest tenth of the slices reach. The ratio is the median over adjacent slices.
void compare(benchmark::State& state, Gateway* gateway, Direction direction) {
    std::vector<double> verbs;
    std::vector<double> roce;
    std::vector<double> ratios;
    while (state.KeepRunning()) {
        const auto by_verbs = gateway->time_slice(true, direction, state.range(0));
        const auto by_roce = gateway->time_slice(false, direction, state.range(0));
        if (!by_verbs || !by_roce) {
            state.SkipWithError(by_verbs ? "the roce path dropped packets" : "the verbs path dropped packets");
            return;
        }
        verbs.push_back(*by_verbs);
        roce.push_back(*by_roce);
        ratios.push_back(*by_verbs / *by_roce);
    }
    state.counters["verbs_ns"] = percentile(verbs, 10);
    state.counters["roce_ns"] = percentile(roce, 10);
    state.counters["verbs/roce"] = percentile(ratios, 50);
    state.SetLabel("do-nothing verbs device");
}

}  // namespace
}  // namespace isthmus::test

int main(int argc, char** argv) {
    using namespace isthmus;
    using namespace isthmus::test;
    return run_on_dpdk(argc, argv, 0, [] {
        stand_in::Adapter adapter{LinkLayer::ethernet};
        adapter.add_address(prefix("192.0.2.1/24"));
        adapter.data_path = {.poll_cq = poll_completions, .post_send = post_send, .post_recv = post_receive};
        Gateway gateway;
        for (const auto& [name, direction] :
             {std::pair{"to_fabric", Direction::to_fabric}, std::pair{"from_fabric", Direction::from_fabric}}) {
            benchmark::RegisterBenchmark(name, compare, &gateway, direction)->Arg(64)->Arg(1400)->Iterations(1000);
        }
        benchmark::RunSpecifiedBenchmarks();
    });
}
