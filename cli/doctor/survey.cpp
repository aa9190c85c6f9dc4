#include "cli/doctor/survey.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <fstream>

#include "control/gateway.hpp"
#include "control/management/instance.hpp"
#include "dataplane/kernel/capabilities.hpp"
#include "dataplane/kernel/sysfs.hpp"
#include "dataplane/verbs/mad_channel.hpp"
#include "lib/base/format.hpp"

namespace isthmus::checkup {
namespace {

using Path = std::filesystem::path;

constexpr const char* rdma_folder = "/sys/class/infiniband";

bool may(const Path& path, int mode) {
    return faccessat(AT_FDCWD, path.c_str(), mode, AT_EACCESS) == 0;
}

Result<RdmaPort> describe(const verbs::Adapter& adapter) {
    auto info = adapter.query_port();
    if (!info) {
        return failure_of(info);
    }
    RdmaPort port{adapter.name(), adapter.guid(), adapter.link_layer(), adapter.driver(), adapter.numa_node(), *info};
    if (port.is_infiniband()) {
        port.management = verbs::MadChannel::open(adapter).map([](const auto& /*channel*/) {});
        return port;
    }
    return adapter.query_gids().map([&](const std::vector<KernelGid>& gids) {
        port.gids = gids;
        return port;
    });
}

/// The names come from the kernel, as libibverbs leaves out a device that it cannot use.
void survey_rdma(Machine& machine) {
    for (const AdapterName& name : kernel::rdma_ports_in(rdma_folder)) {
        const auto port = verbs::Adapter::open(name).and_then([](const auto& adapter) { return describe(*adapter); });
        if (port) {
            machine.rdma_ports.push_back(*port);
        } else {
            const unsigned type = kernel::read_number(Path{rdma_folder} / name.device / "node_type").value_or(1);
            machine.unusable_ports.push_back({name, port.error(), type == 1});
        }
    }
    machine.is_ipoib_loaded = verbs::is_ipoib_loaded();
    machine.is_kernel_cm_loaded = verbs::is_kernel_cm_loaded();
}

void survey_cpus(Machine& machine) {
    const Path system = "/sys/devices/system";
    for (const unsigned node : kernel::read_list(system / "node/online")) {
        machine.nodes[node] = {kernel::read_list(system / fmt::format("node/node{}/cpulist", node)),
                               free_hugepage_bytes(node)};
    }
    const std::vector<unsigned> isolated = kernel::read_list(system / "cpu/isolated");
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        const bool is_isolated = std::ranges::count(isolated, cpu) != 0;
        if (CPU_ISSET(cpu, &allowed) || (is_isolated && !find_unusable_cpu({cpu}))) {
            const Path siblings = system / fmt::format("cpu/cpu{}/topology/thread_siblings_list", cpu);
            machine.cpus.push_back({cpu, kernel::read_number(siblings).value_or(cpu), is_isolated});
        }
    }
}

/// Root in a user namespace has every capability, but none that counts for memory or hardware.
bool is_in_user_namespace() {
    const std::string map = kernel::read_line("/proc/self/uid_map");
    return !map.empty() && !map.ends_with(" 4294967295");
}

void survey_privileges(Machine& machine) {
    Privileges& own = machine.privileges;
    own = {.ipc_lock = kernel::has_capability(CAP_IPC_LOCK) && !is_in_user_namespace(),
           .net_admin = kernel::has_capability(CAP_NET_ADMIN),
           .net_raw = kernel::has_capability(CAP_NET_RAW),
           .sys_admin = kernel::has_capability(CAP_SYS_ADMIN) && !is_in_user_namespace()};
    if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        own.lockable_bytes = limit.rlim_cur;
    }
    std::vector<std::string> files{"/dev/net/tun"};
    for (const std::string& name : kernel::names_in("/dev/vfio")) {
        files.push_back("/dev/vfio/" + name);
        if (constexpr std::string_view prefix = "noiommu-"; name.starts_with(prefix)) {
            machine.groups_without_iommu.insert(std::strtoul(name.c_str() + prefix.size(), nullptr, 10));
        }
    }
    std::ranges::copy_if(files, std::inserter(own.open_files, own.open_files.end()),
                         [](const std::string& file) { return may(file, R_OK | W_OK); });
}

/// Trying the lock would keep a gateway from starting at that moment.
bool is_locked(const Path& file) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) {
        return false;
    }
    std::ifstream locks{"/proc/locks"};
    for (std::string line; std::getline(locks, line);) {
        if (line.find(" FLOCK ") != std::string::npos &&
            line.find(fmt::format(":{} ", status.st_ino)) != std::string::npos) {
            return true;
        }
    }
    return false;
}

Result<> check_runtime_directory(const Path& directory) {
    struct stat status{};
    const bool exists = lstat(directory.c_str(), &status) == 0;
    if (Result<> safe = exists ? check_private_directory(directory.string(), status) : Result<>{}; !safe) {
        return safe;
    }
    if (!may(exists ? directory : directory.parent_path(), W_OK | X_OK)) {
        return fail("cannot write to {} ({}); make it for this user", directory.string(), system_cause());
    }
    return {};
}

}  // namespace

Machine survey_machine() {
    Machine machine{.pci_devices = kernel::list_pci_devices(), .free_hugepage_bytes = free_hugepage_bytes()};
    survey_rdma(machine);
    survey_cpus(machine);
    survey_privileges(machine);
    return machine;
}

Plan survey_plan(const config::Config& config) {
    Plan plan{.config = &config, .memory = Gateway::memory_for(config), .refusals = Gateway::check(config)};
    plan.runtime_directory = management_address(config.name).and_then([&](const sockaddr_un& address) {
        Path socket = address.sun_path;
        plan.is_running = is_locked(socket.replace_extension("lock"));
        return check_runtime_directory(socket.parent_path());
    });
    return plan;
}

}  // namespace isthmus::checkup
