#include "dataplane/kernel/pci_devices.hpp"

#include <net/if.h>

#include <algorithm>

#include "dataplane/kernel/sysfs.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"

namespace isthmus::kernel {
namespace {

using Path = std::filesystem::path;

constexpr const char* bus_folder = "/sys/bus/pci/devices";
constexpr unsigned ethernet_class = 0x0200;
constexpr unsigned other_network_class = 0x0280;  // ConnectX-3, but wireless adapters too
constexpr unsigned mellanox = 0x15b3;

bool is_fabric_class(unsigned code) {
    return code == 0x0207 || code == 0x0208 || code == 0x0c06;
}

void add_interfaces(const Path& folder, PciDevice& device) {
    for (const std::string& name : names_in(folder / "net")) {
        device.interfaces.push_back(name);
        device.has_interface_up |= (read_number(folder / "net" / name / "flags").value_or(0) & IFF_UP) != 0;
    }
}

}  // namespace

std::optional<PciDevice> find_pci_device(const std::string& address) {
    const Path folder = Path{bus_folder} / address;
    PciDevice device{.address = address,
                     .vendor_id = static_cast<std::uint16_t>(read_number(folder / "vendor").value_or(0)),
                     .device_id = static_cast<std::uint16_t>(read_number(folder / "device").value_or(0)),
                     .driver = read_link(folder / "driver"),
                     .rdma_ports = rdma_ports_in(folder / "infiniband"),
                     .numa_node = read_number(folder / "numa_node")};
    const unsigned code = read_number(folder / "class").value_or(0) >> 8;
    if (code != ethernet_class && !is_fabric_class(code) && device.rdma_ports.empty() &&
        (code != other_network_class || device.vendor_id != mellanox)) {
        return std::nullopt;
    }
    add_interfaces(folder, device);
    for (const std::string& child : names_in(folder)) {
        if (child.starts_with("virtio")) {  // its interface is one bus further down
            add_interfaces(folder / child, device);
        }
    }
    if (const std::string group = read_link(folder / "iommu_group"); !group.empty()) {
        device.iommu_group = std::strtoul(group.c_str(), nullptr, 10);
    }
    const auto is_infiniband = [&](const AdapterName& port) {
        return read_line(folder / "infiniband" / port.device / "ports" / std::to_string(port.port_number) /
                         "link_layer") == "InfiniBand";
    };
    if (device.rdma_ports.empty() ? is_fabric_class(code) : std::ranges::all_of(device.rdma_ports, is_infiniband)) {
        device.link_layer = LinkLayer::infiniband;
    }
    return device;
}

std::vector<PciDevice> list_pci_devices() {
    std::vector<PciDevice> devices;
    for (const std::string& address : names_in(bus_folder)) {
        if (auto device = find_pci_device(address)) {
            devices.push_back(std::move(*device));
        }
    }
    return devices;
}

Result<> check_ethernet(const PciDevice& device) {
    if (device.link_layer == LinkLayer::ethernet) {
        return {};
    }
    constexpr std::string_view cause = "the adapter is in InfiniBand mode, which DPDK cannot drive";
    if (device.rdma_ports.empty()) {
        return fail(
            "{}; give it to its kernel drivers, such as mlx5_core and mlx5_ib, and use `type: verbs` with the RDMA "
            "device that `isthmus doctor` then lists",
            cause);
    }
    return fail("{}; use `type: verbs` with `device: {}`{}", cause, printable(device.rdma_ports.front().device),
                device.rdma_ports.size() > 1 ? " and the `port-number`" : "");
}

}  // namespace isthmus::kernel
