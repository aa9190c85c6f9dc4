#include "cli/doctor/suggestion.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "cli/doctor/checks.hpp"

namespace isthmus::checkup {
namespace {

constexpr std::size_t most_workers = 2;

/// Safe both as a YAML scalar in quotes and in a comment.
bool is_plain(std::string_view name) {
    return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
    });
}

/// The entry that is likeliest to be the underlay's: RoCEv2, and IPv4 before IPv6 before the default one.
const KernelGid* choose_gid(const RdmaPort& port) {
    const auto rank = [](const KernelGid& row) {
        const bool is_default = GidEntry::link_local(row.key.mac).key.gid == row.key.gid;
        const bool is_link_local = IpAddress::from_gid(row.key.gid).is_link_local();
        const bool is_usable = !row.is_hidden() && (!is_link_local || (is_default && !row.key.vlan.is_tagged()));
        return std::tuple{is_usable, !is_link_local, row.key.version, row.key.gid.is_ipv4(), !row.key.vlan.is_tagged()};
    };
    const auto best = std::ranges::max_element(port.gids, {}, rank);
    return best != port.gids.end() && std::get<0>(rank(*best)) ? &*best : nullptr;
}

const RdmaPort* choose_adapter(const Machine& machine) {
    const auto rank = [](const RdmaPort& port) {
        const bool is_usable = (port.is_infiniband() || choose_gid(port) != nullptr) &&
                               (is_plain(port.name.device) || port.guid != Guid{});
        return std::tuple{is_usable, port.is_infiniband(), port.info.state, port.info.rate.gigabits()};
    };
    const auto best = std::ranges::max_element(machine.rdma_ports, {}, rank);
    return best != machine.rdma_ports.end() && std::get<0>(rank(*best)) ? &*best : nullptr;
}

/// Nearest first. One whose interface is up is left alone: DPDK would take its traffic, such as the user's login.
std::vector<const PciDevice*> free_nics(const Machine& machine, const RdmaPort* adapter) {
    std::vector<const PciDevice*> nics;
    for (const PciDevice& device : machine.pci_devices) {
        if (binding_of(machine, device) && !device.has_interface_up &&
            (adapter == nullptr || std::ranges::count(device.rdma_ports, adapter->name) == 0)) {
            nics.push_back(&device);
        }
    }
    if (adapter != nullptr) {
        std::ranges::stable_sort(nics, {}, [&](const PciDevice* nic) { return nic->numa_node != adapter->numa_node; });
    }
    return nics;
}

std::string cpus_section(const Machine& machine, std::optional<unsigned> node) {
    std::vector<Cpu> cpus = machine.cpus;
    if (cpus.empty()) {
        return "";
    }
    const auto is_far = [&](const Cpu& cpu) { return node && machine.node_of_cpu(cpu.number) != node; };
    const Cpu control =
        std::ranges::min(cpus, {}, [&](const Cpu& cpu) { return std::pair{cpu.is_isolated, is_far(cpu)}; });
    const auto rank = [&](const Cpu& cpu) {
        return std::tuple{cpu.number == control.number, is_far(cpu), cpu.core == control.core, !cpu.is_isolated};
    };
    std::ranges::stable_sort(cpus, {}, rank);
    std::vector<unsigned> workers;
    std::set<unsigned> cores;
    for (const Cpu& cpu : cpus) {
        if (workers.size() < most_workers && rank(cpu) == rank(cpus.front()) && cores.insert(cpu.core).second) {
            workers.push_back(cpu.number);
        }
    }
    const std::string near = node && machine.nodes.contains(*node)
                                 ? fmt::format("# The device is on NUMA node {}, which has CPUs {}.\n", *node,
                                               to_ranges(machine.nodes.at(*node).cpus))
                                 : "";
    return fmt::format("\n{}# Each worker is best on a core of its own.\ncpus: {{control: {}, workers: [{}]}}\n", near,
                       control.number, fmt::join(workers, ", "));
}

std::string dpdk_device(const std::vector<const PciDevice*>& nics, std::size_t index, std::string_view tap) {
    if (index < nics.size()) {
        return fmt::format("    device: \"{}\"\n", nics[index]->address);
    }
    return fmt::format(
        "    # No NIC is both ready for DPDK and out of use, so this is a tap, which needs CAP_NET_ADMIN.\n"
        "    # Put a PCI address here; `isthmus doctor` says how to prepare each NIC.\n"
        "    device: net_tap{},iface={}\n",
        index, tap);
}

std::string software_port(const std::vector<const PciDevice*>& nics) {
    return "    # This machine has no RDMA port that can be used as it is, so this is RoCE in software.\n"
           "    type: roce\n" +
           dpdk_device(nics, 1, "roce0") +
           "    gids:\n"
           "      main: {address: 192.0.2.1/24}  # CHANGE: where RoCE packets come from and go to\n";
}

std::string verbs_port(const RdmaPort& port) {
    std::string text = fmt::format("    type: verbs  # {}, in state {}\n", port.is_infiniband() ? "InfiniBand" : "RoCE",
                                   port.info.state);
    text += is_plain(port.name.device)
                ? fmt::format("    device: \"{}\"\n    port-number: {}\n", port.name.device, port.name.port_number)
                : fmt::format("    guid: {}\n", port.guid);
    if (const KernelGid* row = choose_gid(port)) {
        const IpAddress address = IpAddress::from_gid(row->key.gid);
        text += "    gids:  # chosen from the kernel's table, which `isthmus doctor` lists\n";
        text += address.is_link_local() ? fmt::format("      default: {{roce: {}}}\n", row->key.version)
                                        : fmt::format("      main: {{address: \"{}/{}\", roce: {}, vlan: {}}}\n",
                                                      address, row->prefix_length - (row->key.gid.is_ipv4() ? 96 : 0),
                                                      row->key.version, row->key.vlan.value);
    }
    return text;
}

std::string link_keys(const Machine& machine, const RdmaPort& port) {
    if (const KernelGid* row = choose_gid(port)) {
        const std::array accepted{SelectedGid{{row->key, row->prefix_length}, *row}};
        return check_distinct(accepted, port.gids, false)
                   ? ""
                   : "    qkey: 0x1b1b  # keeps out the packets of a similar GID entry; the same on all nodes\n";
    }
    std::vector<Pkey> keys;
    std::ranges::copy_if(port.info.pkeys, std::back_inserter(keys), &Pkey::is_valid);
    std::vector<std::string> names(keys.size());
    std::ranges::transform(keys, names.begin(), [](Pkey key) { return to_string(key); });
    // A gateway must be a full member to be reached by all.
    const auto full = std::ranges::find_if(keys, &Pkey::is_full_member);
    const bool is_default_best = full == keys.end() || port.info.find_pkey(default_pkey) == default_pkey;
    return fmt::format(
        "    pkey: {}  # one interface for each partition; the port has [{}]\n{}",
        is_default_best ? default_pkey : *full, fmt::join(names, ", "),
        machine.is_ipoib_loaded ? "    # The kernel's IPoIB may share the port, under another address.\n" : "");
}

}  // namespace

std::string suggest(const Machine& machine) {
    const RdmaPort* const adapter = choose_adapter(machine);
    const std::vector<const PciDevice*> nics = free_nics(machine, adapter);
    std::optional<unsigned> node = adapter != nullptr ? adapter->numa_node : std::nullopt;
    if (!node && !nics.empty()) {
        node = nics.front()->numa_node;
    }
    return fmt::format(
        R"(# A starting configuration for this machine, from `isthmus doctor --suggest`.
# The addresses marked CHANGE are for documentation. Put in yours, then run `isthmus doctor -c FILE`.
version: 1
hugepages: auto  # used if enough are free
{}
ports:
  lan:
    type: ethernet
{}  fabric:
{}
interfaces:
  eth0:
    port: lan
    addresses: [198.51.100.1/24]  # CHANGE: the gateway's address on the LAN
  ib0:
    port: fabric
{}    addresses: [203.0.113.1/24]  # CHANGE: the address that the fabric's hosts route through

routes:
  - {{to: default, via: 198.51.100.254}}  # CHANGE: the LAN's router
)",
        cpus_section(machine, node), dpdk_device(nics, 0, "lan0"),
        adapter != nullptr ? verbs_port(*adapter) : software_port(nics),
        adapter != nullptr ? link_keys(machine, *adapter) : "");
}

}  // namespace isthmus::checkup
