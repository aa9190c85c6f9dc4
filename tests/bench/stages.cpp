// What each stage of a worker spends on a packet, in bursts of 32 whose buffers are in the cache.
#include "dataplane/ip/stages.hpp"

#include <rte_cycles.h>

#include "dataplane/worker/worker.hpp"
#include "tests/bench/environment.hpp"
#include "tests/bench/test_bed.hpp"

namespace isthmus::test {
namespace {

/// Calls `burst` with a function that times what it is given. The cost is that of the fastest tenth of the bursts.
void measure(benchmark::State& state, const auto& burst) {
    std::vector<double> costs;
    const double nanoseconds_per_cycle = 1e9 / static_cast<double>(rte_get_tsc_hz());
    const auto timed = [&](const auto& stage) {
        const std::uint64_t start = rte_rdtsc_precise();
        stage();
        costs.push_back(static_cast<double>(rte_rdtsc_precise() - start) * nanoseconds_per_cycle / burst_size);
    };
    while (state.KeepRunning()) {
        burst(timed);
    }
    state.counters["ns_per_packet"] = percentile(costs, 10);
}

void check_sent(benchmark::State& state, TestBed& bed) {
    if (bed.lost() != 0) {
        state.SkipWithError("packets were lost");
    }
}

Burst<Packet> ip_packets(TestBed& bed, Family family) {
    std::array<rte_mbuf*, burst_size> frames{};
    bed.receive(frames);
    Burst<Packet> packets;
    for (rte_mbuf* mbuf : frames) {
        pull(mbuf, sizeof(EthernetHeader));
        packets.push({.mbuf = mbuf, .interface = TestBed::ingress, .type = ether_type_of(family)});
    }
    return packets;
}

/// The stand-in device alone, which is part of the next.
void device(benchmark::State& state) {
    TestBed bed{{.job = Job::decap, .size = static_cast<std::size_t>(state.range(0))}};
    measure(state, [&](const auto& timed) {
        std::array<rte_mbuf*, burst_size> frames{};
        timed([&] { bed.receive(frames); });
        rte_pktmbuf_free_bulk(frames.data(), frames.size());
    });
}

void from_roce(benchmark::State& state) {
    TestBed bed{{.job = Job::decap, .size = static_cast<std::size_t>(state.range(0))}};
    measure(state, [&](const auto& timed) {
        Burst<Completion> completions;
        timed([&] { bed.fabric().poll(bed.dataplane().worker(0), completions); });
        if (completions.size() != burst_size) {
            state.SkipWithError("packets were lost");
        }
        for (const Completion& completion : completions) {
            rte_pktmbuf_free(completion.mbuf);
        }
    });
}

/// Checks, the route and the endpoint. The packets wait for their port until the worker's round ends.
void ip(benchmark::State& state, Family family) {
    TestBed bed{{.family = family}};
    bed.silence();
    Worker& worker = bed.dataplane().worker(0);
    measure(state, [&](const auto& timed) {
        Burst<Packet> packets = ip_packets(bed, family);
        timed([&] { ip_input(worker, packets); });
        worker.step();
    });
    check_sent(state, bed);
}

/// With the freeing of the buffers.
void to_port(benchmark::State& state, Job job) {
    TestBed bed{{.job = job, .size = static_cast<std::size_t>(state.range(0))}};
    measure(state, [&](const auto& timed) {
        Burst<Outbound> packets;
        for (const Packet& packet : ip_packets(bed, Family::ipv4)) {
            packets.push({packet.mbuf, &bed.endpoint(packets.size()), packet.type});
        }
        timed([&] { bed.output().send(bed.dataplane().worker(0), packets); });
    });
    check_sent(state, bed);
}

constexpr int bursts = 200'000;
BENCHMARK(device)->Arg(64)->Arg(1400)->Iterations(bursts);
BENCHMARK(from_roce)->Arg(64)->Arg(1400)->Iterations(bursts);
BENCHMARK_CAPTURE(ip, ipv4, Family::ipv4)->Iterations(bursts);
BENCHMARK_CAPTURE(ip, ipv6, Family::ipv6)->Iterations(bursts);
BENCHMARK_CAPTURE(to_port, ethernet, Job::route)->Arg(64)->Iterations(bursts);
BENCHMARK_CAPTURE(to_port, roce, Job::encap)->Arg(64)->Arg(1400)->Iterations(bursts);

}  // namespace
}  // namespace isthmus::test

int main(int argc, char** argv) {
    return isthmus::run_on_dpdk(argc, argv, 0, [] { benchmark::RunSpecifiedBenchmarks(); });
}
