// Whether DPDK can drive a PCI device, and whether this user may.
#include "cli/doctor/checks.hpp"
#include "dataplane/ethernet/driver.hpp"

namespace isthmus::checkup {
namespace {

constexpr std::uint16_t mellanox = 0x15b3;

/// DPDK drives these through the kernel's RDMA device, so vfio-pci is wrong for them.
Result<Binding> binding_of_connectx(const PciDevice& device) {
    if (device.driver != "mlx5_core" && device.driver != "mlx4_core") {
        return fail("DPDK needs this adapter's own kernel driver; run `dpdk-devbind.py --bind=mlx5_core {}`",
                    device.address);
    }
    if (device.rdma_ports.empty()) {
        return fail("DPDK needs this adapter's RDMA device; run `modprobe -a ib_uverbs {}_ib`",
                    device.driver.substr(0, 4));
    }
    return Binding::bifurcated;
}

void check_files(Examination& exam, const config::Port& port, const PciDevice& device) {
    const unsigned group = device.iommu_group.value_or(0);
    const std::string_view prefix = exam.machine.groups_without_iommu.contains(group) ? "noiommu-" : "";
    for (const std::string& file : {std::string{"/dev/vfio/vfio"}, fmt::format("/dev/vfio/{}{}", prefix, group)}) {
        if (!exam.machine.privileges.open_files.contains(file)) {
            exam.add(Status::problem, "permissions", subject_of(port), "this user cannot open " + file,
                     "give it to this user with chown or a udev rule; in a container, pass it in");
        }
    }
}

void check_bifurcated(Examination& exam, const config::Port& port, const PciDevice& device) {
    for (const UnusablePort& unusable : exam.machine.unusable_ports) {
        if (unusable.name == device.rdma_ports.front()) {
            exam.add(Status::problem, "permissions", subject_of(port), unusable.cause, "see the kernel's log");
        }
    }
    const std::string remedy = "run as root, or grant that capability";
    if (!exam.machine.privileges.net_raw) {
        exam.add(Status::problem, "permissions", subject_of(port), "its DPDK driver needs CAP_NET_RAW", remedy);
    }
    if (!exam.machine.privileges.net_admin) {
        exam.add(Status::warning, "permissions", subject_of(port),
                 "its DPDK driver needs CAP_NET_ADMIN to set the MTU, the MAC and the link's state", remedy);
    }
}

void check_device(Examination& exam, const config::Port& port, const PciDevice& device) {
    const Result<Binding> binding = binding_of(exam.machine, device);
    if (!binding) {
        exam.add(Status::problem, "pci-device", subject_of(port), binding.error(), "see `dpdk-devbind.py --status`");
        return;
    }
    exam.add(Status::ok, "pci-device", subject_of(port),
             fmt::format("{} is bound to {}", device.address, device.driver));
    if (device.driver == "vfio-pci") {
        check_files(exam, port, device);
    }
    if (binding == Binding::bifurcated) {
        check_bifurcated(exam, port, device);
    }
    if (binding == Binding::physical_addresses && !exam.machine.privileges.sys_admin) {
        exam.add(Status::problem, "permissions", subject_of(port),
                 "without an IOMMU, DPDK needs CAP_SYS_ADMIN to learn physical addresses",
                 "run as root, or turn the IOMMU on and use vfio-pci");
    }
    if (binding == Binding::physical_addresses && !exam.uses_hugepages() && !exam.plan->is_running) {
        exam.add(Status::problem, "hugepages", subject_of(port), "without an IOMMU the device needs hugepages",
                 "reserve enough and leave `hugepages` on, or turn the IOMMU on and use vfio-pci");
    }
}

}  // namespace

Result<Binding> binding_of(const Machine& machine, const PciDevice& device) {
    if (const Result<> ethernet = kernel::check_ethernet(device); !ethernet) {
        return failure_of(ethernet);
    }
    if (device.vendor_id == mellanox) {
        return binding_of_connectx(device);
    }
    if (device.driver == "vfio-pci" && device.iommu_group) {
        return machine.groups_without_iommu.contains(*device.iommu_group) ? Binding::physical_addresses : Binding::vfio;
    }
    if (device.driver == "uio_pci_generic" || device.driver == "igb_uio") {
        return Binding::physical_addresses;
    }
    return fail("{} is bound to {}; {}run `modprobe vfio-pci && dpdk-devbind.py --bind=vfio-pci {}`{}{}",
                device.address, device.driver.empty() ? "no driver" : device.driver,
                device.iommu_group ? "" : "turn the IOMMU on and ", device.address,
                device.has_interface_up ? ", which takes away an interface that is up" : "",
                device.interfaces.empty()
                    ? ""
                    : fmt::format(", or use the slower `device: net_af_packet0,iface={}`", device.interfaces.front()));
}

void check_pci_ports(Examination& exam) {
    for (const config::Port& port : exam.ports()) {
        const PciDevice* const device = exam.pci_device_of(port);
        if (device == nullptr && Driver{port.device}.is_pci()) {
            exam.add(Status::problem, "pci-device", subject_of(port), "there is no PCI network device " + port.device,
                     "choose from those that `isthmus doctor` lists");
        } else if (device != nullptr && device->link_layer == LinkLayer::ethernet) {  // the gateway refuses the rest
            check_device(exam, port, *device);
        }
    }
}

}  // namespace isthmus::checkup
