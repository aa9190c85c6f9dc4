// 64 KiB messages on a reliable connection, beside 4 KiB datagrams, between two software RoCE ports on one memif link.
// Each port has a worker of its own. The two kinds take turns, so that both meet the same changes in CPU speed.
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "dataplane/dataplane.hpp"
#include "dataplane/fabric/roce_port.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/base/format.hpp"
#include "tests/bench/environment.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t mtu = 4096;
constexpr std::size_t message_segments = 16;
constexpr Qkey qkey{0xb1b};

void give_up(const Error& cause) {
    throw std::runtime_error{cause.message};
}

/// One end of the link. It sends what it is told to, and counts what arrives.
class Node final : public Port {
public:
    Node(Dataplane& dataplane, std::uint8_t number)
        : Port(dataplane.next_port_index()),
          worker_(number),
          wire_(dataplane.next_port_index(), open(number), dataplane.tables().reclaimer),
          roce_(wire_, dataplane.tables().reclaimer, dataplane.channel(), {.ipoib_pairs = 1}),
          key_{Gid::from_ipv4({192, 0, 2, static_cast<std::uint8_t>(number + 1)}), mac(number + 1)},
          entry_(roce_.add_gid({key_, 120}).value()),
          datagrams_(roce_.create_queue_pair(0, Qpn{0x48}).value()),
          pair_(roce_.create_reliable_pair({0, default_pkey, message_segments * mtu}).value()) {
        datagrams_->configure({default_pkey, qkey, mtu, {entry_}}).or_else(give_up);
    }

    void connect(const Node& other) {
        const AddressVector to{.entry = entry_, .gid = other.key_.gid, .mac = other.key_.mac, .hop_limit = 64};
        pair_->connect(to, {other.pair_->qpn(), {}, {}, mtu, 14, 7, 7}).or_else(give_up);
        by_datagram = datagrams_->create_address_handle(to, Qpn{0x48}).value();
        by_connection = pair_->create_address_handle();
    }

    void poll(Worker& worker) override {
        if (worker.index() != worker_) {
            return;
        }
        Burst<Completion> completions;
        roce_.poll(worker, completions);
        for (const Completion& completion : completions) {
            received.add(completion.mbuf->pkt_len);
            rte_pktmbuf_free(completion.mbuf);
        }
        if (const AddressHandle* const handle = sends_with.load()) {
            offer(worker, *handle);
        }
    }
    void send(Worker& /*worker*/, std::span<Outbound> /*packets*/) override {}
    std::optional<PortEvent> poll_event() override { return std::nullopt; }

    Device& device() const { return wire_.device(); }
    std::uint64_t retransmissions() const { return pair_->statistics().retransmissions; }

    std::unique_ptr<AddressHandle> by_datagram;
    std::unique_ptr<AddressHandle> by_connection;
    std::atomic<const AddressHandle*> sends_with{nullptr};
    Counter received;

private:
    static std::unique_ptr<Device> open(std::uint8_t number) {
        const std::string name = fmt::format("net_memif{},role={},bsize=8192,socket=/isthmus-bench-{}", number,
                                             number == 0 ? "server" : "client", getpid());
        return Device::open({name, mac(number + 1), 4200, {number}, 2}).value();
    }

    // The same bytes each round, as far as the connection's queue has room.
    void offer(Worker& worker, const AddressHandle& handle) {
        const std::size_t segments = handle.is_reliable ? message_segments : 1;
        std::array<rte_mbuf*, burst_size> buffers{};
        if ((handle.is_reliable && messages_ - pair_->statistics().tx_messages >= 16) ||
            rte_pktmbuf_alloc_bulk(device().pool().get(), buffers.data(), buffers.size()) != 0) {
            return;
        }
        Burst<SendRequest> requests;
        for (std::size_t i = 0; i < buffers.size(); ++i) {
            put(buffers[i], buffers[i], mtu);
            if (i % segments == 0) {
                requests.emplace(buffers[i], &handle, 0U);
            } else {
                rte_pktmbuf_chain(buffers[i - i % segments], buffers[i]);
            }
        }
        messages_ += handle.is_reliable ? requests.size() : 0;
        roce_.post_send(worker, requests);
    }

    std::size_t worker_;
    EthernetPort wire_;
    RocePort roce_;
    GidKey key_;
    GidIndex entry_;
    std::unique_ptr<QueuePair> datagrams_;
    std::unique_ptr<ReliablePair> pair_;
    std::uint64_t messages_ = 0;
};

void messages_beside_datagrams(benchmark::State& state) {
    Dataplane dataplane{{.workers = 2, .may_sleep = false}};
    Node sender{dataplane, 0};
    Node receiver{dataplane, 1};
    sender.connect(receiver);
    receiver.connect(sender);
    while (!sender.device().link_is_up() || !receiver.device().link_is_up()) {
        std::this_thread::sleep_for(1ms);
    }
    dataplane.serve({&sender, &receiver});
    dataplane.start();
    const auto gigabits_with = [&](const AddressHandle& handle) {
        sender.sends_with = &handle;
        std::this_thread::sleep_for(10ms);  // for what the other kind has left on the link
        const auto start = std::chrono::steady_clock::now();
        const std::uint64_t before = receiver.received.get();
        std::this_thread::sleep_for(40ms);
        const auto bytes = static_cast<double>(receiver.received.get() - before);
        sender.sends_with = nullptr;
        const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
        std::this_thread::sleep_for(5ms);
        return 8 * bytes / time.count();
    };
    std::vector<double> datagrams;
    std::vector<double> messages;
    std::vector<double> ratios;
    while (state.KeepRunning()) {
        datagrams.push_back(gigabits_with(*sender.by_datagram));
        messages.push_back(gigabits_with(*sender.by_connection));
        ratios.push_back(messages.back() / datagrams.back());
    }
    dataplane.stop();
    sender.device().stop();
    receiver.device().stop();
    state.counters["datagram_Gb/s"] = percentile(datagrams, 50);
    state.counters["message_Gb/s"] = percentile(messages, 50);
    state.counters["ratio"] = percentile(ratios, 50);
    state.counters["retransmissions"] = static_cast<double>(sender.retransmissions());
}
BENCHMARK(messages_beside_datagrams)->Iterations(60)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace isthmus::test

int main(int argc, char** argv) {
    return isthmus::run_on_dpdk(argc, argv, 2, [] { benchmark::RunSpecifiedBenchmarks(); });
}
