// The list of targets, and libFuzzer's way in. ISTHMUS_FUZZ_TARGET names the one to run.
#include "tests/fuzz/target.hpp"

#include "control/log.hpp"
#include "tests/fuzz/site.hpp"

namespace isthmus::fuzz {

std::span<const Target> targets() {
    static constexpr std::array all{
        Target{"ethernet", fuzz_ethernet},
        Target{"roce-v1", fuzz_roce_v1},
        Target{"roce-v2-ipv4", fuzz_roce_v2_ipv4},
        Target{"roce-v2-ipv6", fuzz_roce_v2_ipv6},
        Target{"infiniband", fuzz_infiniband},
        Target{"neighbors", fuzz_neighbors},
        Target{"dhcp", fuzz_dhcp},
        Target{"vrrp", fuzz_vrrp},
        Target{"groups", fuzz_groups},
        Target{"sa", fuzz_sa},
        Target{"cm", fuzz_cm},
        Target{"rc", fuzz_rc},
        Target{"configuration", fuzz_configuration},
        Target{"reload", fuzz_reload},
        Target{"management", fuzz_management},
        Target{"decode", fuzz_decode},
    };
    return all;
}

}  // namespace isthmus::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace isthmus;
    static const fuzz::Target target = [] {
        const char* const name = std::getenv("ISTHMUS_FUZZ_TARGET");
        const auto found = std::ranges::find(fuzz::targets(), name != nullptr ? name : "", &fuzz::Target::name);
        simulation::require(found != fuzz::targets().end(), "ISTHMUS_FUZZ_TARGET names no target");
        log::set_level("debug");  // what comes from the wire is formatted too
        simulation::prepare_machines();
        return *found;
    }();
    try {
        target.run({data, size});
    } catch (const std::exception& failure) {
        std::puts(failure.what());  // standard error is closed
        std::fflush(stdout);
        std::abort();
    }
    return 0;
}
