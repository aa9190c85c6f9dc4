// What the doctor knows about a machine, and about this process on it. Plain data, so that tests can make one up.
#pragma once

#include <map>
#include <set>

#include "dataplane/kernel/pci_devices.hpp"
#include "lib/ib/port_info.hpp"
#include "lib/roce/kernel_gids.hpp"

namespace isthmus::checkup {

using kernel::PciDevice;

struct RdmaPort {
    AdapterName name;  // by device and number
    Guid guid;
    LinkLayer link_layer{};
    std::string driver;
    std::optional<unsigned> numa_node;
    PortInfo info;
    std::vector<KernelGid> gids;  // RoCE
    Result<> management;          // InfiniBand: whether its umad device opens

    bool is_infiniband() const { return link_layer == LinkLayer::infiniband; }
};

/// One that the kernel has, and libibverbs cannot use.
struct UnusablePort {
    AdapterName name;
    Error cause;
    bool is_channel_adapter = true;  // and not, say, iWARP, which no remedy would help
};

struct NumaNode {
    std::vector<unsigned> cpus;
    std::size_t free_hugepage_bytes = 0;
};

/// One that this process may run on.
struct Cpu {
    unsigned number = 0;
    unsigned core = 0;  // the first of its hardware threads
    bool is_isolated = false;
};

struct Privileges {
    bool ipc_lock = false;
    bool net_admin = false;
    bool net_raw = false;
    bool sys_admin = false;
    std::optional<std::size_t> lockable_bytes;  // absent: unlimited
    std::set<std::string> open_files;           // /dev/net/tun and those in /dev/vfio, if it may read and write them
};

struct Machine {
    std::vector<PciDevice> pci_devices;
    std::vector<RdmaPort> rdma_ports;
    std::vector<UnusablePort> unusable_ports;
    std::map<unsigned, NumaNode> nodes;
    std::vector<Cpu> cpus;
    std::size_t free_hugepage_bytes = 0;
    std::set<unsigned> groups_without_iommu;  // those that vfio made up in its no-IOMMU mode
    bool is_ipoib_loaded = false;
    bool is_kernel_cm_loaded = false;
    Privileges privileges;

    const RdmaPort* find_rdma_port(const AdapterName& name) const;
    /// By DPDK's device string.
    const PciDevice* find_pci_device(const std::string& device) const;
    std::optional<unsigned> node_of_cpu(unsigned cpu) const;
};

/// As in "0-3,8".
std::string to_ranges(std::vector<unsigned> numbers);

}  // namespace isthmus::checkup
