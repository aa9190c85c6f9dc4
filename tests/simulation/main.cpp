// Runs real gateways through a storm in virtual time, once for each seed. docs/robustness.md has the invariants.
#include <regex.h>

#include <csignal>

#include "control/log.hpp"
#include "tests/simulation/calm.hpp"
#include "tests/simulation/storm.hpp"
#include "tests/simulation/trace.hpp"
#include "tests/virtual/check.hpp"

namespace isthmus::simulation {
namespace {

struct Options {
    std::uint64_t first = 1;
    std::uint64_t seeds = 1;
    std::optional<std::size_t> nodes;
};

struct Outcome {
    std::uint64_t digest = 0;
    std::uint64_t frames = 0;
    std::uint64_t faults = 0;
    Ledger::Totals packets;
    Duration convergence{};  // the longest

    void add(const Outcome& other) {
        digest ^= other.digest;
        frames += other.frames;
        faults += other.faults;
        packets.sent += other.packets.sent;
        packets.delivered += other.packets.delivered;
        packets.by_connection += other.packets.by_connection;
        packets.counted += other.packets.counted;
        convergence = std::max(convergence, other.convergence);
    }
};

Outcome run_seed(std::uint64_t seed, const Options& options) {
    Timeline time{seed};
    World world{FabricPlan::draw(options.nodes)};
    trace(fmt::format("{} nodes on {}", world.nodes.size(), world.fabric.type));
    const unsigned faults = run_storm(world);
    const Duration convergence = await_convergence(world);
    trace("all have converged");
    await_rest(world);
    trace("all are at rest");
    check_departure(world);
    return {world.digest(), world.frames(), faults, world.ledger.totals(), convergence};
}

std::uint64_t running_seed = 0;

void name_seed(int signal) {
    std::fprintf(stderr, "seed %lu ends the process\n", running_seed);
    std::signal(signal, SIG_DFL);
}

/// With ISTHMUS_EXPECTED the run succeeds only by a failure that matches it, which is how a planted bug is tested.
bool is_expected(const char* failure) {
    const char* const pattern = std::getenv("ISTHMUS_EXPECTED");
    regex_t compiled{};
    if (pattern == nullptr || regcomp(&compiled, pattern, REG_NOSUB) != 0) {
        return false;
    }
    const bool matches = regexec(&compiled, failure, 0, nullptr, 0) == 0;
    regfree(&compiled);
    return matches;
}

bool run_seeds(const Options& options) {
    Outcome all;
    std::uint64_t failures = 0;
    for (running_seed = options.first; running_seed < options.first + options.seeds; ++running_seed) {
        try {
            const Outcome outcome = run_seed(running_seed, options);
            all.add(outcome);
            const bool is_repeated = !options.nodes && running_seed % 64 == 0;
            require(!is_repeated || run_seed(running_seed, options).digest == outcome.digest, "it does not replay");
        } catch (const std::exception& failure) {
            fmt::print("seed {}: {}\n", running_seed, failure.what());
            std::fflush(stdout);
            ++failures;
            if (is_expected(failure.what())) {
                return true;
            }
        }
    }
    fmt::print(
        "seeds {}, failed {}; faults {}, frames {}; packets sent {}, delivered {} ({} by connection), copies dropped "
        "and counted {}; slowest convergence {:.2f} s; digest {:016x}\n",
        options.seeds, failures, all.faults, all.frames, all.packets.sent, all.packets.delivered,
        all.packets.by_connection, all.packets.counted, std::chrono::duration<double>{all.convergence}.count(),
        all.digest);
    return failures == 0 && std::getenv("ISTHMUS_EXPECTED") == nullptr;
}

}  // namespace
}  // namespace isthmus::simulation

// So that a sanitizer's report comes with the seed.
extern "C" const char* __asan_default_options() {  // NOLINT(readability-identifier-naming)
    return "abort_on_error=1";
}

int main(int count, char** arguments) try {
    using namespace isthmus::simulation;
    const auto number = [&](int index) {
        return index < count ? std::optional{std::stoull(arguments[index])} : std::nullopt;
    };
    const Options options{number(1).value_or(1), number(2).value_or(1), number(3)};
    isthmus::log::set_level(is_tracing() ? "debug" : "off");
    prepare_machines();
    for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE}) {
        // AddressSanitizer's own handlers say more, and end in an abort.
        if (struct sigaction former{}; sigaction(signal, nullptr, &former) == 0 && former.sa_handler == SIG_DFL) {
            std::signal(signal, name_seed);
        }
    }
    return run_seeds(options) ? 0 : 1;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\nusage: simulate [FIRST_SEED [SEEDS [NODES]]]\n", failure.what());
    return 2;
}
