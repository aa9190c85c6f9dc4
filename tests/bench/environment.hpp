#pragma once

#include <benchmark/benchmark.h>
#include <sched.h>
#include <unistd.h>

#include <functional>
#include <iostream>

#include "dataplane/dpdk/eal.hpp"

namespace isthmus {

/// A benchmark's main(). DPDK is up while `run` is called, and has a worker on each of the first CPUs that we may use.
inline int run_on_dpdk(int argc, char** argv, std::size_t workers, const std::function<void()>& run) try {
    benchmark::Initialize(&argc, argv);
    Eal::Settings settings{.instance = "isthmus-bench-" + std::to_string(getpid()),
                           .control_cpu = static_cast<unsigned>(sched_getcpu()),
                           .hugepages = false,
                           .memory = 512 << 20};
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE && settings.worker_cpus.size() < workers; ++cpu) {
        if (CPU_ISSET(cpu, &allowed)) {
            settings.worker_cpus.push_back(cpu);
        }
    }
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
