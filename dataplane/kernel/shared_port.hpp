// DPDK's mlx5 driver leaves the port with the kernel, and only steers frames away from it.
#pragma once

#include "dataplane/kernel/pci_devices.hpp"

namespace isthmus::kernel {

/// Refuses a port on which the adapter would take our frames, or we the kernel's. Passes other kinds of device.
Result<> check_sharing(const PciDevice& device, bool carries_roce);

}  // namespace isthmus::kernel
