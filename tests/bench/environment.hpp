#pragma once

#include <benchmark/benchmark.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <iostream>

#include "dataplane/dpdk/eal.hpp"

namespace isthmus {

inline void insist(const Result<>& result) {
    if (!result) {
        throw std::runtime_error{result.error().message};
    }
}

inline double percentile(std::vector<double> values, std::size_t percent) {
    std::ranges::sort(values);
    return values[values.size() * percent / 100];
}

/// A benchmark's main(). DPDK is up while `run` is called, and has a worker on each of the first CPUs that we may use.
/// `run` has the last.
inline int run_on_dpdk(int argc, char** argv, std::size_t workers, const std::function<void()>& run) try {
    benchmark::Initialize(&argc, argv);
    Eal::Settings settings{
        .instance = "isthmus-bench-" + std::to_string(getpid()), .hugepages = false, .memory = 512 << 20};
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) {
            settings.control_cpu = cpu;
            settings.worker_cpus.push_back(cpu);
        }
    }
    settings.worker_cpus.resize(workers, settings.control_cpu);
    const auto eal = Eal::start(settings);
    if (!eal) {
        std::cerr << eal.error().message << '\n';
        return 1;
    }
    run();
    return 0;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}

}  // namespace isthmus
