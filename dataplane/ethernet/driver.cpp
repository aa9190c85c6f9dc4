#include "dataplane/ethernet/driver.hpp"

#include <net/if.h>
#include <rte_eal.h>
#include <rte_pci.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "dataplane/descriptor.hpp"
#include "dataplane/dpdk/eal.hpp"
#include "dataplane/kernel/capabilities.hpp"
#include "dataplane/kernel/pci_devices.hpp"
#include "dataplane/kernel/shared_port.hpp"
#include "dataplane/kernel/unix_sockets.hpp"
#include "lib/base/bits.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

constexpr unsigned tap_mtu = 1500;
constexpr unsigned af_packet_default_frame = 2048;
// In a slot of the kernel's receive ring, the IP header starts here.
constexpr unsigned af_packet_overhead = 80;

std::optional<ifreq> ask_kernel(const std::string& interface, unsigned long request, ifreq argument = {}) {
    const Descriptor socket_for_ioctl{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    interface.copy(argument.ifr_name, IFNAMSIZ - 1);
    const bool done = interface.size() < IFNAMSIZ && ioctl(socket_for_ioctl.get(), request, &argument) == 0;
    return done ? std::optional{argument} : std::nullopt;
}

std::optional<kernel::PciDevice> pci_device_of(const Driver& driver) {
    const auto address = driver.pci_address();
    return address ? kernel::find_pci_device(*address) : std::nullopt;
}

}  // namespace

bool Driver::is_pci() const {
    return device_.starts_with("pci:") || device_.starts_with("bus=pci") || pci_address();
}

std::optional<std::string> Driver::pci_address() const {
    std::string text = device_.starts_with("bus=pci") ? argument("addr").value_or("")
                                                      : device_.substr(device_.starts_with("pci:") ? 4 : 0);
    text = text.substr(0, text.find_first_of(",/"));
    rte_pci_addr address{};
    if (rte_pci_addr_parse(text.c_str(), &address) != 0) {
        return std::nullopt;
    }
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", address.domain, address.bus, address.devid, address.function);
}

bool Driver::is_software() const {
    return has_fixed_queues() || is("net_tap") || is("net_memif") || is("net_null");
}

bool Driver::has_fixed_queues() const {
    return is("net_af_packet") || is("net_pcap") || is("net_vhost") || is("net_ring");
}

std::optional<unsigned> Driver::numa_node() const {
    const auto device = pci_device_of(*this);
    return device ? device->numa_node : std::nullopt;
}

bool Driver::needs_physical_addresses() const {
    const auto device = pci_device_of(*this);
    if (device && device->driver == "vfio-pci" && device->iommu_group) {
        return access(fmt::format("/dev/vfio/noiommu-{}", *device->iommu_group).c_str(), F_OK) == 0;
    }
    return device && (device->driver == "uio_pci_generic" || device->driver == "igb_uio");
}

unsigned Driver::least_buffer_size() const {
    return is("net_af_packet") ? number("framesz", af_packet_default_frame) : 0;
}

Result<> Driver::check(unsigned mtu, bool carries_roce) const {
    if (const auto device = pci_device_of(*this)) {
        return kernel::check_ethernet(*device).and_then([&] { return kernel::check_sharing(*device, carries_roce); });
    }
    const auto interface = kernel_interface();
    if (interface && !kernel::has_capability(CAP_NET_RAW)) {
        return fail("opening {} needs CAP_NET_RAW; run as root, or grant that capability", *interface);
    }
    if ((is("net_tap") || is("net_af_packet")) && !kernel::has_capability(CAP_NET_ADMIN)) {
        return fail("this driver needs CAP_NET_ADMIN; run as root, or grant that capability");
    }
    if (is("net_tap") && mtu > tap_mtu) {
        return fail("mtu {} is more than the tap driver can send ({}); for jumbo frames use net_af_packet on a veth",
                    mtu, tap_mtu);
    }
    if (interface) {
        const auto answer = ask_kernel(*interface, SIOCGIFMTU);
        if (!answer) {
            return fail("there is no network interface {}; create it, or see `ip link` for the names", *interface);
        }
        if (static_cast<unsigned>(answer->ifr_mtu) < mtu) {
            return fail("mtu {0} is more than {1} carries ({2}); raise that with `ip link set {1} mtu {0}`", mtu,
                        *interface, answer->ifr_mtu);
        }
    }
    return is("net_af_packet") ? check_af_packet(mtu) : Result<>{};
}

Result<> Driver::check_af_packet(unsigned mtu) const {
    const unsigned frame = least_buffer_size();
    const auto page = static_cast<unsigned>(getpagesize());
    const unsigned enough = std::max(page, std::bit_ceil(mtu + af_packet_overhead));
    if (frame < mtu + af_packet_overhead) {
        return fail(
            "mtu {0} needs af_packet frames of {0} + {1} bytes, and they have {2}; put framesz={3},blocksz={3} "
            "in the device",
            mtu, af_packet_overhead, frame, enough);
    }
    // The driver takes its frames to be contiguous.
    if (number("blocksz", page) % frame != 0) {
        return fail("af_packet's blocksz must be a multiple of its framesz; put framesz={0},blocksz={0} in the device",
                    enough);
    }
    return {};
}

Result<> Driver::clear_socket_path() const {
    const auto path = listening_path();
    if (!path) {
        return {};
    }
    kernel::remove_dead_socket(*path);
    // memif's ports may share a socket. vhost would fail, and then remove what is not its own.
    if (!is("net_memif") && access(path->c_str(), F_OK) == 0) {
        return fail("{} is in use, or is not a socket; stop what listens there, or choose another path", *path);
    }
    return {};
}

std::string Driver::probe_remedy() const {
    // Some drivers, such as virtio's, keep their own data on the device's node or nowhere.
    if (const auto node = numa_node(); node && rte_eal_has_hugepages() != 0 && free_hugepage_bytes(node) == 0) {
        return fmt::format(
            "its NUMA node has no free hugepages; raise "
            "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages, and run `isthmus doctor -c FILE`",
            *node);
    }
    if (is_pci()) {
        return "check the address and its kernel driver with `dpdk-devbind.py --status`";
    }
    return "check the driver's name and arguments, and that its librte-net package is installed";
}

void Driver::separate_kernel_mac(unsigned if_index, const MacAddress& ours) const {
    std::array<char, IFNAMSIZ> name{};
    if (!is("net_tap") || if_indextoname(if_index, name.data()) == nullptr) {
        return;
    }
    auto request = ask_kernel(name.data(), SIOCGIFHWADDR);
    if (request && load<MacAddress>(request->ifr_hwaddr.sa_data) == ours) {
        MacAddress theirs = ours;
        theirs.bytes[0] = (theirs.bytes[0] | 0x02) ^ 0x04;
        store(request->ifr_hwaddr.sa_data, theirs);
        ask_kernel(name.data(), SIOCSIFHWADDR, *request);
    }
}

std::optional<bool> Driver::kernel_link_state() const {
    if (is("net_tap")) {
        return true;  // the driver looks for its other end by name, and loses it to another namespace
    }
    const auto interface = kernel_interface();
    if (!interface) {
        return std::nullopt;
    }
    const auto answer = ask_kernel(*interface, SIOCGIFFLAGS);
    return answer && (answer->ifr_flags & IFF_RUNNING) != 0;
}

bool Driver::is(std::string_view driver) const {
    std::string_view name = device_;
    if (name.starts_with("vdev:")) {
        name.remove_prefix(5);
    }
    // DPDK still takes the drivers' older names, which begin with "eth_".
    return (name.starts_with("net_") || name.starts_with("eth_")) && name.substr(4).starts_with(driver.substr(4));
}

std::optional<std::string> Driver::argument(std::string_view key) const {
    const std::string marker = fmt::format(",{}=", key);
    const std::size_t found = device_.find(marker);
    if (found == std::string::npos) {
        return std::nullopt;
    }
    const std::string rest = device_.substr(found + marker.size());
    return rest.substr(0, rest.find(','));
}

unsigned Driver::number(std::string_view key, unsigned otherwise) const {
    const auto text = argument(key);
    return text ? std::strtoul(text->c_str(), nullptr, 10) : otherwise;
}

std::optional<std::string> Driver::listening_path() const {
    if (is("net_vhost") && number("client", 0) == 0) {
        return argument("iface");
    }
    if (is("net_memif") && argument("role") == "server" && argument("socket-abstract") == "no") {
        return argument("socket").value_or("/run/memif.sock");
    }
    const bool is_virtio_user = is("net_virtio_user") || device_.starts_with("virtio_user");
    return is_virtio_user && number("server", 0) != 0 ? argument("path") : std::nullopt;
}

std::optional<std::string> Driver::kernel_interface() const {
    return is("net_af_packet") || is("net_pcap") ? argument("iface") : std::nullopt;
}

}  // namespace isthmus
