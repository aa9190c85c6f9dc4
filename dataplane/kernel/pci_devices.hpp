// The network devices on the PCI bus, as sysfs shows them.
#pragma once

#include <vector>

#include "lib/base/result.hpp"
#include "lib/ib/adapter_name.hpp"
#include "lib/ib/management.hpp"

namespace isthmus::kernel {

struct PciDevice {
    std::string address;  // in full, as in 0000:3b:00.0
    std::uint16_t vendor_id = 0;
    std::uint16_t device_id = 0;
    std::string driver;                          // the kernel's; empty if none is bound
    LinkLayer link_layer = LinkLayer::ethernet;  // InfiniBand only if all of its ports are
    std::vector<std::string> interfaces;
    bool has_interface_up = false;
    std::vector<AdapterName> rdma_ports;
    std::optional<unsigned> numa_node;
    std::optional<unsigned> iommu_group;
};

/// Nothing if there is no network device at this address.
std::optional<PciDevice> find_pci_device(const std::string& address);
std::vector<PciDevice> list_pci_devices();

/// DPDK drives no InfiniBand port. The error says what does.
Result<> check_ethernet(const PciDevice& device);

}  // namespace isthmus::kernel
