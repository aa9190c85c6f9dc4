// Hugepages, and the limit on locked memory.
#include <algorithm>

#include "cli/doctor/checks.hpp"

namespace isthmus::checkup {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

/// Whether any port could be hardware, as the machine stands.
bool has_fast_devices(const Machine& machine) {
    return !machine.rdma_ports.empty() ||
           std::ranges::any_of(machine.unusable_ports, &UnusablePort::is_channel_adapter) ||
           std::ranges::any_of(machine.pci_devices,
                               [&](const PciDevice& device) { return binding_of(machine, device).has_value(); });
}

/// Each adapter registers all buffers for itself, and the kernel counts them each time. vfio maps them once for all.
std::size_t times_locked(const Examination& exam) {
    std::size_t adapters = 0;
    bool has_vfio = false;
    for (const config::Port& port : exam.ports()) {
        const PciDevice* const device = exam.pci_device_of(port);
        const auto is_bound = [&](Binding way) {
            return device != nullptr && binding_of(exam.machine, *device) == way;
        };
        adapters += port.type == config::PortType::verbs || is_bound(Binding::bifurcated) ? 1 : 0;
        has_vfio |= is_bound(Binding::vfio);
    }
    return std::max<std::size_t>(adapters, has_vfio ? 1 : 0);
}

void check_hugepages_for_plan(Examination& exam) {
    const Plan& plan = *exam.plan;
    const std::size_t free = exam.machine.free_hugepage_bytes;
    const std::string amounts =
        fmt::format("{} MiB are needed and {} MiB are free", plan.memory / mebibyte + 1, free / mebibyte);
    const bool has_hardware = std::ranges::any_of(exam.ports(), [&](const config::Port& port) {
        return port.type == config::PortType::verbs || exam.pci_device_of(port) != nullptr;
    });
    const auto add = [&](Status status, const std::string& message, const std::string& remedy) {
        exam.add(status, "hugepages", "machine", message, status == Status::ok ? "" : remedy);
    };
    const Status without = has_hardware ? Status::warning : Status::ok;
    if (plan.config->hugepages == config::Hugepages::off) {
        add(without, "the configuration turns them off", "set `hugepages: auto`, for speed");
    } else if (free >= plan.memory) {
        add(Status::ok, amounts, "");
    } else {
        const std::string reserve = fmt::format("reserve {} more pages of 2 MiB with `sysctl vm.nr_hugepages`",
                                                (plan.memory - free) / (2 * mebibyte) + 1);
        if (plan.is_running) {
            add(exam.uses_hugepages() ? Status::warning : without,
                amounts + ", besides any that the running gateway holds", "if it has none, " + reserve);
        } else if (exam.uses_hugepages()) {
            add(Status::problem, amounts, reserve + ", or set `hugepages: auto`");
        } else {
            add(without, amounts + ", so the gateway will do without", reserve + ", for speed");
        }
    }
}

}  // namespace

void check_hugepages(Examination& exam) {
    const std::size_t free = exam.machine.free_hugepage_bytes;
    if (exam.plan != nullptr) {
        check_hugepages_for_plan(exam);
    } else if (free == 0 && has_fast_devices(exam.machine)) {
        exam.add(Status::warning, "hugepages", "machine", "none are free, and a gateway is slower without",
                 "reserve some, as with `sysctl vm.nr_hugepages=1024`; `isthmus doctor -c FILE` tells the need");
    } else {
        exam.add(Status::ok, "hugepages", "machine", fmt::format("{} MiB are free", free / mebibyte));
    }
}

void check_locked_memory(Examination& exam) {
    if (exam.plan != nullptr ? times_locked(exam) == 0 : !has_fast_devices(exam.machine)) {
        return;
    }
    const Privileges& own = exam.machine.privileges;
    if (own.ipc_lock || !own.lockable_bytes) {
        exam.add(Status::ok, "locked-memory", "process",
                 own.lockable_bytes ? "CAP_IPC_LOCK lifts the limit" : "there is no limit");
        return;
    }
    const std::string limit = fmt::format("without CAP_IPC_LOCK it may lock {} KiB", *own.lockable_bytes >> 10);
    const std::string remedy =
        "raise that with `ulimit -l unlimited`, LimitMEMLOCK=infinity in its unit or memlock in "
        "/etc/security/limits.conf, or grant the capability";
    if (exam.plan == nullptr) {
        exam.add(Status::warning, "locked-memory", "process", limit + ", and a device locks all packet buffers",
                 remedy);
        return;
    }
    const std::size_t need = times_locked(exam) * exam.plan->memory;
    const bool is_enough = *own.lockable_bytes >= need;
    exam.add(is_enough ? Status::ok : Status::problem, "locked-memory", "process",
             fmt::format("{}, and the gateway needs up to {} KiB", limit, need >> 10), is_enough ? "" : remedy);
}

}  // namespace isthmus::checkup
