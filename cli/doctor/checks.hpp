// What the files of checks share.
#pragma once

#include <span>

#include "cli/doctor/examination.hpp"
#include "lib/base/format.hpp"

namespace isthmus::checkup {

struct Examination {
    const Machine& machine;
    const Plan* plan;
    std::vector<Finding> findings;

    /// None without a configuration.
    std::span<const config::Port> ports() const;
    /// Null for a port of another kind, or whose device is not there.
    const RdmaPort* adapter_of(const config::Port& port) const;
    const PciDevice* pci_device_of(const config::Port& port) const;
    std::optional<unsigned> node_of(const config::Port& port) const;
    /// Whether the configured gateway would take hugepages.
    bool uses_hugepages() const;

    void add(Status status, std::string check, std::string subject, std::string message, std::string remedy = {});
    /// For an error that reads "cause; remedy". `otherwise` is the remedy for one that names none.
    void add(Status status, std::string check, std::string subject, const Error& error, std::string otherwise);
};

/// How DPDK gets at a PCI device.
enum class Binding : std::uint8_t { bifurcated, vfio, physical_addresses };

/// Or what to do before DPDK can drive it.
Result<Binding> binding_of(const Machine& machine, const PciDevice& device);

/// Parts an error into its cause and its remedy, which may be empty.
std::pair<std::string, std::string> split(const Error& error);

inline std::string subject_of(const config::Port& port) {
    return "port " + port.name;
}

void check_adapters(Examination& exam);
void check_pci_ports(Examination& exam);
void check_hugepages(Examination& exam);
void check_locked_memory(Examination& exam);
void check_placement(Examination& exam);

}  // namespace isthmus::checkup
