#include "dataplane/kernel/shared_port.hpp"

#include <algorithm>

#include "dataplane/kernel/netlink.hpp"
#include "dataplane/kernel/sysfs.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"

namespace isthmus::kernel {
namespace {

/// The kernel gives the port a GID table exactly while the engine is on, whichever way it was turned on or off.
Result<> check_roce_engine(const PciDevice& device) {
    for (const AdapterName& port : device.rdma_ports) {
        if (!names_in(fmt::format("/sys/class/infiniband/{}/ports/{}/gids", port.device, port.port_number)).empty()) {
            return fail(
                "the adapter's own RoCE engine is on, and may take RoCE frames before DPDK sees them; turn it off with "
                "`devlink dev param set pci/{0} name enable_roce value false cmode driverinit && devlink dev reload "
                "pci/{0}`, or let it do the work with `type: verbs` and `device: {1}`",
                device.address, printable(port.device));
        }
    }
    return {};
}

/// The device's own, and the VLANs, bonds and bridges above them.
std::vector<std::string> interfaces_on(const PciDevice& device) {
    constexpr std::string_view prefix = "upper_";
    std::vector<std::string> names = device.interfaces;
    for (std::size_t next = 0; next < names.size(); ++next) {
        for (const std::string& entry : names_in("/sys/class/net/" + names[next])) {
            if (entry.starts_with(prefix) && std::ranges::count(names, entry.substr(prefix.size())) == 0) {
                names.push_back(entry.substr(prefix.size()));
            }
        }
    }
    return names;
}

/// DPDK's rules come before the kernel's, and a frame goes to only one of them. As both need ARP's broadcasts, no
/// steering would serve both, and starting could cut off the operator's own session.
Result<> check_kernel_addresses(const PciDevice& device) {
    const auto interfaces = Netlink::for_requests().and_then([](Netlink netlink) { return netlink.interfaces(); });
    if (!interfaces) {
        return failure_of(interfaces);
    }
    const std::vector<std::string> names = interfaces_on(device);
    for (const auto& [index, interface] : *interfaces) {
        const auto used = std::ranges::find_if(interface.addresses,
                                               [](const Prefix& prefix) { return !prefix.address.is_link_local(); });
        if (used != interface.addresses.end() && std::ranges::count(names, interface.name) != 0) {
            return fail(
                "the kernel has {0} on {1}, and would stop receiving there; give the gateway a trusted virtual "
                "function of its own, or take the addresses away with `ip address flush dev {1}`",
                used->address, printable(interface.name));
        }
    }
    return {};
}

}  // namespace

Result<> check_sharing(const PciDevice& device, bool carries_roce) {
    if (device.driver != "mlx5_core") {
        return {};
    }
    return (carries_roce ? check_roce_engine(device) : Result<>{}).and_then([&] {
        return check_kernel_addresses(device);
    });
}

}  // namespace isthmus::kernel
