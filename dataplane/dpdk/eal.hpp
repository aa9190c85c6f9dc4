// DPDK's environment abstraction layer: its memory, its threads and its log.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lib/base/result.hpp"

namespace isthmus {

class Eal {
public:
    struct Settings {
        std::string instance;
        unsigned control_cpu = 0;
        std::vector<unsigned> worker_cpus;
        std::optional<bool> hugepages;  // absent: if enough are free
        std::size_t memory = 0;         // bytes
        bool needs_pci = false;
        bool needs_physical_addresses = false;
        std::vector<std::string> extra_arguments;
        std::function<void(std::string_view line)> log;
    };

    /// Once in a process. The calling thread becomes the control thread, and is pinned.
    static Result<std::unique_ptr<Eal>> start(Settings settings);
    Eal(const Eal&) = delete;
    Eal& operator=(const Eal&) = delete;
    ~Eal();

    /// The first error that DPDK logged since the last call. It often names a cause that the return code does not.
    static std::string take_error();

    bool uses_hugepages() const { return hugepages_; }

private:
    explicit Eal(bool hugepages) : hugepages_(hugepages) {}

    bool hugepages_;
};

/// Of all sizes, on one NUMA node or on the whole machine.
std::size_t free_hugepage_bytes(std::optional<unsigned> node = std::nullopt);

/// The first of these CPUs that this process cannot be pinned to.
std::optional<unsigned> find_unusable_cpu(const std::vector<unsigned>& cpus);

}  // namespace isthmus
