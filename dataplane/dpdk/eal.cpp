#include "dataplane/dpdk/eal.hpp"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "lib/base/format.hpp"

namespace isthmus {
namespace {

constexpr std::size_t mebibyte = 1 << 20;

struct LogSink {
    std::mutex mutex;
    std::function<void(std::string_view)> forward;
    std::string first_error;
};

LogSink& log_sink() {
    static LogSink sink;
    return sink;
}

ssize_t write_log(void* /*cookie*/, const char* text, std::size_t size) {
    std::string line{text, size};
    line.erase(line.find_last_not_of('\n') + 1);
    const bool is_error = rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR);
    LogSink& sink = log_sink();
    const std::scoped_lock lock{sink.mutex};
    if (is_error && sink.first_error.empty()) {
        sink.first_error = line.substr(0, line.find('\n'));
    }
    if (sink.forward) {
        sink.forward(line);
    }
    return static_cast<ssize_t>(size);
}

std::vector<std::string> arguments_for(const Eal::Settings& settings, bool hugepages) {
    std::string lcores = fmt::format("0@{}", settings.control_cpu);
    for (std::size_t worker = 0; worker < settings.worker_cpus.size(); ++worker) {
        lcores += fmt::format(",{}@{}", worker + 1, settings.worker_cpus[worker]);
    }
    std::vector<std::string> arguments{"isthmus", "--file-prefix", settings.instance, "--lcores", lcores};
    const auto add = [&](const std::vector<std::string>& more) {
        arguments.insert(arguments.end(), more.begin(), more.end());
    };
    // Nothing is kept in files, so a killed process leaves nothing to clean up.
    if (hugepages) {
        add({"--in-memory"});
    } else {
        add({"--no-huge", "--no-shconf", "-m", std::to_string(settings.memory / mebibyte + 1)});
    }
    // Ports probe their own devices. Allowing an address that no NIC has keeps DPDK from taking all the others.
    if (settings.needs_pci) {
        add({"--allow", "0000:00:00.0"});
    } else if (std::ranges::none_of(settings.extra_arguments, [](const std::string& argument) {
                   return argument.starts_with("-a") || argument.starts_with("--allow");
               })) {
        add({"--no-pci"});
    }
    // Having seen no device, DPDK would guess, and it takes any IOMMU group as a sign that virtual addresses will do.
    if (settings.needs_physical_addresses) {
        add({"--iova-mode=pa"});
    }
    add(settings.extra_arguments);
    return arguments;
}

}  // namespace

Result<std::unique_ptr<Eal>> Eal::start(Settings settings) {
    const std::size_t available = free_hugepage_bytes();
    const bool hugepages = settings.hugepages.value_or(available >= settings.memory);
    if (hugepages && available < settings.memory) {
        return fail(
            "{} MiB of hugepages are needed and {} MiB are free; reserve more (sysctl vm.nr_hugepages), or set "
            "`hugepages: auto`",
            settings.memory / mebibyte + 1, available / mebibyte);
    }
    if (!hugepages && settings.needs_physical_addresses) {
        return fail(
            "without an IOMMU a PCI device needs {} MiB of hugepages, and {} MiB are free; reserve enough (sysctl "
            "vm.nr_hugepages) and leave `hugepages` on, or turn the IOMMU on and use vfio-pci",
            settings.memory / mebibyte + 1, available / mebibyte);
    }
    log_sink().forward = std::move(settings.log);
    rte_openlog_stream(fopencookie(nullptr, "w", {.write = write_log}));

    static std::vector<std::string> arguments;  // DPDK keeps pointers into these
    static std::vector<char*> argv;
    arguments = arguments_for(settings, hugepages);
    for (std::string& argument : arguments) {
        argv.push_back(argument.data());
    }
    argv.push_back(nullptr);
    if (rte_eal_init(static_cast<int>(arguments.size()), argv.data()) < 0) {
        const std::string cause = rte_strerror(rte_errno);
        return fail(
            "DPDK did not start: {} ({}); check `eal` and `hugepages`, and run with --log-level debug for "
            "DPDK's own messages",
            cause, take_error());
    }
    return std::unique_ptr<Eal>{new Eal{hugepages}};
}

Eal::~Eal() {
    const std::filesystem::path directory = rte_eal_get_runtime_dir();
    rte_eal_cleanup();
    // DPDK would remove the socket only at exit, and never the directory.
    std::error_code in_use;
    std::filesystem::remove(directory / "dpdk_telemetry.v2", in_use);
    std::filesystem::remove(directory, in_use);
}

std::string Eal::take_error() {
    const std::scoped_lock lock{log_sink().mutex};
    return std::exchange(log_sink().first_error, {});
}

std::size_t free_hugepage_bytes(std::optional<unsigned> node) {
    const std::string folder =
        node ? fmt::format("/sys/devices/system/node/node{}/hugepages", *node) : "/sys/kernel/mm/hugepages";
    std::size_t bytes = 0;
    std::error_code absent;
    for (const auto& pool : std::filesystem::directory_iterator{folder, absent}) {
        const std::string name = pool.path().filename();  // hugepages-2048kB
        std::size_t pages = 0;
        std::ifstream{pool.path() / "free_hugepages"} >> pages;
        bytes += pages * 1024 * std::strtoul(name.c_str() + name.find('-') + 1, nullptr, 10);
    }
    return bytes;
}

// The affinity mask says too little: isolated CPUs, the best ones for workers, are not in it.
std::optional<unsigned> find_unusable_cpu(const std::vector<unsigned>& cpus) {
    cpu_set_t original;
    sched_getaffinity(0, sizeof original, &original);
    const auto unusable = std::ranges::find_if(cpus, [](unsigned cpu) {
        cpu_set_t only;
        CPU_ZERO(&only);
        CPU_SET(cpu, &only);
        return sched_setaffinity(0, sizeof only, &only) != 0;
    });
    sched_setaffinity(0, sizeof original, &original);
    return unusable == cpus.end() ? std::nullopt : std::optional{*unusable};
}

}  // namespace isthmus
