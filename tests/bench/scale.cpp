// How the forwarding rate changes with the tables, the traffic and the workers. A scenario and its baseline take turns
// in short slices, so that both meet the same changes in CPU speed.
#include <thread>

#include "tests/bench/environment.hpp"
#include "tests/bench/test_bed.hpp"

namespace isthmus::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t updates_in_a_millisecond = 10;

/// Millions of packets a second. This thread is the control thread meanwhile.
double run_slice(TestBed& bed, bool with_updates) {
    auto tick = Clock::now();
    const auto pass = [&](int milliseconds) {
        for (; milliseconds != 0; --milliseconds) {
            for (std::size_t i = 0; with_updates && i < updates_in_a_millisecond; ++i) {
                bed.update();
            }
            bed.dataplane().tables().reclaimer.collect();
            std::this_thread::sleep_until(tick += 1ms);
        }
    };
    bed.dataplane().start();
    pass(10);  // the other has had the caches
    const auto start = Clock::now();
    const std::uint64_t before = bed.sent();
    pass(20);
    const auto packets = static_cast<double>(bed.sent() - before);
    const std::chrono::duration<double, std::micro> time = Clock::now() - start;
    bed.dataplane().stop();
    return packets / time.count();
}

/// The rates are those that the fastest tenth of the slices reach. The ratio is the median over adjacent slices.
void compare(benchmark::State& state, const Scenario& baseline, const Scenario& scenario, bool with_updates) {
    TestBed first{baseline};
    // Where the tables lie in memory would matter more than the updates.
    const auto other = with_updates ? nullptr : std::make_unique<TestBed>(scenario);
    TestBed& second = other ? *other : first;
    std::vector<double> baselines;
    std::vector<double> rates;
    std::vector<double> ratios;
    while (state.KeepRunning()) {
        baselines.push_back(run_slice(first, false));
        rates.push_back(run_slice(second, with_updates));
        ratios.push_back(rates.back() / baselines.back());
    }
    if (first.lost() != 0 || second.lost() != 0 || first.sent() == 0 || second.sent() == 0) {
        state.SkipWithError("packets were lost");
        return;
    }
    state.counters["baseline_Mpps"] = percentile(baselines, 90);
    state.counters["Mpps"] = percentile(rates, 90);
    state.counters["ratio"] = percentile(ratios, 50);
}

void add(const std::string& name, const Scenario& baseline, const Scenario& scenario, bool with_updates = false) {
    benchmark::RegisterBenchmark(name.c_str(), compare, baseline, scenario, with_updates)
        ->Iterations(50)
        ->Unit(benchmark::kMillisecond);
}

void add_all(Job job, const std::string& name) {
    const auto large = [&](Family family) { return Scenario{job, family, 48'000, 1'000'000}; };
    if (job != Job::decap) {  // which has the lookups of `route`
        add("large_to_small/ipv4/" + name, {job}, large(Family::ipv4));
        add("large_to_small/ipv6/" + name, {job, Family::ipv6}, large(Family::ipv6));
        add("updates_to_none/large/" + name, large(Family::ipv4), large(Family::ipv4), true);
    }
    add("updates_to_none/small/" + name, {job}, {job}, true);
    add("1000_rules_to_none/ipv4/" + name, {job}, {.job = job, .rules = 1000});
    add("1000_rules_to_none/ipv6/" + name, {job, Family::ipv6}, {.job = job, .family = Family::ipv6, .rules = 1000});
    add("ipv6_to_ipv4/" + name, {job}, {job, Family::ipv6});
    add("two_flows_to_one/" + name, {.job = job, .flows = 1}, {.job = job, .flows = 2});
    add("256_flows_to_one/" + name, {.job = job, .flows = 1}, {job});
    add("two_workers_to_one/" + name, {job}, {.job = job, .workers = 2});
}

}  // namespace
}  // namespace isthmus::test

int main(int argc, char** argv) {
    using namespace isthmus::test;
    return isthmus::run_on_dpdk(argc, argv, 2, [] {
        add_all(Job::route, "route");
        add_all(Job::encap, "encap");
        add_all(Job::decap, "decap");
        benchmark::RunSpecifiedBenchmarks();
    });
}
