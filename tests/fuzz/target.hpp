// The fuzz targets. Each throws or aborts if it finds a fault. docs/robustness.md describes their inputs.
#pragma once

#include <span>
#include <string_view>

#include <isthmus/types.hpp>

namespace isthmus::fuzz {

struct Target {
    std::string_view name;
    /// False if the product took the input for malformed.
    bool (*run)(Bytes input);
};

std::span<const Target> targets();

// frame_targets.cpp
bool fuzz_ethernet(Bytes input);
bool fuzz_roce_v1(Bytes input);
bool fuzz_roce_v2_ipv4(Bytes input);
bool fuzz_roce_v2_ipv6(Bytes input);
bool fuzz_infiniband(Bytes input);
bool fuzz_neighbors(Bytes input);
bool fuzz_dhcp(Bytes input);
bool fuzz_vrrp(Bytes input);
bool fuzz_groups(Bytes input);
// fabric_targets.cpp
bool fuzz_sa(Bytes input);
bool fuzz_cm(Bytes input);
bool fuzz_rc(Bytes input);
// operator_targets.cpp
bool fuzz_configuration(Bytes input);
bool fuzz_reload(Bytes input);
bool fuzz_management(Bytes input);
bool fuzz_decode(Bytes input);

}  // namespace isthmus::fuzz
