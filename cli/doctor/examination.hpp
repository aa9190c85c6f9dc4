// Judges a machine, alone or with the configuration that is to run on it. Nothing here looks at the real one.
#pragma once

#include "cli/doctor/machine.hpp"
#include "control/config/config.hpp"

namespace isthmus::checkup {

/// A configuration, and what the gateway itself says about it.
struct Plan {
    const config::Config* config = nullptr;
    std::size_t memory = 0;       // bytes, at most
    std::vector<Error> refusals;  // what `run` would stop at before it starts DPDK
    Result<> runtime_directory;
    bool is_running = false;  // a gateway of this name
};

enum class Status : std::uint8_t { ok, warning, problem };

struct Finding {
    Status status = Status::ok;
    std::string check;  // one of the fixed names in docs/doctor.md
    std::string subject;
    std::string message;
    std::string remedy;  // empty only if the status is ok
};

std::string to_string(Status status);
Status worst_of(const std::vector<Finding>& findings);

/// `plan` may be null.
std::vector<Finding> examine(const Machine& machine, const Plan* plan);

}  // namespace isthmus::checkup
