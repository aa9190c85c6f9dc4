// Our route trie and CRC kernels, each beside the library that it stands in for.
#include <malloc.h>
#include <rte_lpm.h>
#include <rte_malloc.h>

#include <chrono>
#include <random>

#include "dataplane/burst.hpp"
#include "dataplane/tables/reclaimer.hpp"
#include "dataplane/tables/route_table.hpp"
#include "lib/ib/crc32.hpp"
#include "tests/bench/environment.hpp"

namespace isthmus {
namespace {

constexpr unsigned route_length = 24;

std::size_t heap_bytes() {
    rte_malloc_socket_stats dpdk{};
    rte_malloc_get_socket_stats(0, &dpdk);
    return dpdk.heap_allocsz_bytes + mallinfo2().uordblks + mallinfo2().hblkhd;
}

struct Lookup {
    Be32 address;
    std::uint32_t hop = 0;
    const NextHopGroup* route = nullptr;
};

class Trie {
public:
    explicit Trie(std::size_t /*routes*/) {}
    void add(std::uint32_t prefix) { table_.set({IpAddress::from_ipv4(prefix), route_length}, &group_); }
    void find(std::span<Lookup> burst) const {
        table_.find_each(burst, [](const Lookup& each) -> auto& { return each.address; });
    }

private:
    const NextHopGroup group_{.hops = {{}}};
    Reclaimer reclaimer_{1};
    RouteTable table_{reclaimer_};
};

class Lpm {
public:
    explicit Lpm(std::size_t routes) : config_{static_cast<std::uint32_t>(routes), 16} {}
    void add(std::uint32_t prefix) { rte_lpm_add(lpm_.get(), prefix, route_length, 1); }
    void find(std::span<Lookup> burst) const {
        for (Lookup& each : burst) {
            rte_lpm_lookup(lpm_.get(), each.address.value(), &each.hop);
        }
    }

private:
    rte_lpm_config config_;
    std::unique_ptr<rte_lpm, void (*)(rte_lpm*)> lpm_{rte_lpm_create("bench", SOCKET_ID_ANY, &config_), rte_lpm_free};
};

/// Times lookups that hit random routes, in bursts, and reports what loading the table took.
template <class Table>
void route_lookup(benchmark::State& state) {
    std::vector<std::uint32_t> addresses(state.range(0));
    std::ranges::generate(addresses, std::mt19937{1});
    const std::size_t bytes_before = heap_bytes();
    const auto start = std::chrono::steady_clock::now();
    Table table{addresses.size()};
    for (const std::uint32_t address : addresses) {
        table.add(address);
    }
    state.counters["load_s"] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    state.counters["MiB"] = static_cast<double>(heap_bytes() - bytes_before) / (1 << 20);

    std::ranges::shuffle(addresses, std::mt19937{2});
    while (state.KeepRunningBatch(static_cast<std::int64_t>(addresses.size()))) {
        std::array<Lookup, burst_size> burst;
        for (std::size_t first = 0; first < addresses.size(); first += burst_size) {
            for (std::size_t i = 0; i < burst_size; ++i) {
                burst[i].address = addresses[first + i];
            }
            table.find(burst);
            benchmark::DoNotOptimize(burst);
        }
    }
}
BENCHMARK(route_lookup<Trie>)->Arg(128)->Iterations(20'000'000);
BENCHMARK(route_lookup<Lpm>)->Arg(128)->Iterations(20'000'000);
BENCHMARK(route_lookup<Trie>)->Arg(100'000)->Iterations(20'000'000);
BENCHMARK(route_lookup<Lpm>)->Arg(100'000)->Iterations(20'000'000);

void masked_crc(benchmark::State& state, const CrcKernel& kernel) {
    const std::vector<std::uint8_t> packet(state.range(0));
    std::vector<CrcJob> jobs(burst_size, {packet.data(), &no_mask, static_cast<std::uint32_t>(packet.size())});
    while (state.KeepRunningBatch(burst_size)) {
        kernel.sum(jobs);
        benchmark::DoNotOptimize(jobs);
    }
}

}  // namespace
}  // namespace isthmus

int main(int argc, char** argv) {
    using namespace isthmus;
    return run_on_dpdk(argc, argv, 0, [] {
        for (const CrcKernel& kernel : crc_kernels()) {
            // What the ICRC covers for Ethernet frames of 64 and 1400 bytes.
            benchmark::RegisterBenchmark(("icrc/" + std::string{kernel.name}).c_str(), masked_crc, kernel)
                ->Arg(100)
                ->Arg(1436);
        }
        benchmark::RunSpecifiedBenchmarks();
    });
}
