// Machines that do not exist.
#pragma once

#include "cli/doctor/machine.hpp"
#include "control/config/load.hpp"
#include "lib/net/address.hpp"

namespace isthmus::checkup {

inline constexpr std::size_t gibibyte = 1 << 30;

inline KernelGid ipv4_entry(unsigned index, std::uint8_t host, std::uint16_t vlan = 0) {
    return {
        index, {Gid::from_ipv4({192, 0, 2, host}), {{2, 0, 0, 0, 0, 1}}, {vlan}, RoceVersion::v2}, 120, index, "eth2"};
}

/// Root on two nodes of four cores, whose second threads are CPUs 8 to 15. Node 0 has a NIC under vfio and one that the
/// kernel uses. Node 1 has a ConnectX in InfiniBand mode, and one in Ethernet mode.
inline Machine server() {
    Machine machine{
        .pci_devices =
            {{"0000:18:00.0", 0x8086, 0x1572, "i40e", LinkLayer::ethernet, {"eno1"}, true, {}, 0, 6},
             {"0000:18:00.1", 0x8086, 0x1572, "vfio-pci", LinkLayer::ethernet, {}, false, {}, 0, 7},
             {"0000:af:00.0", 0x15b3, 0x101b, "mlx5_core", LinkLayer::infiniband, {"ib0"}, true, {{"mlx5_0"}}, 1, 8},
             {"0000:af:00.1", 0x15b3, 0x101b, "mlx5_core", LinkLayer::ethernet, {"eth2"}, true, {{"mlx5_1"}}, 1, 9}},
        .nodes = {{0, {{0, 1, 2, 3, 8, 9, 10, 11}, gibibyte}}, {1, {{4, 5, 6, 7, 12, 13, 14, 15}, gibibyte}}},
        .free_hugepage_bytes = 2 * gibibyte,
        .privileges = {true, true, true, true, 65536, {"/dev/net/tun", "/dev/vfio/vfio", "/dev/vfio/7"}}};
    const PortInfo link{.state = PortState::active, .lid = {5}, .manager = {1}, .pkeys = {{0xffff}, {0x0010}, {0}}};
    machine.rdma_ports = {
        {{"mlx5_0"}, {0xa0}, LinkLayer::infiniband, "mlx5_core", 1, link},
        {{"mlx5_1"}, {0xa1}, LinkLayer::ethernet, "mlx5_core", 1, {.state = PortState::active}, {ipv4_entry(1, 1)}}};
    for (unsigned cpu = 0; cpu < 16; ++cpu) {
        machine.cpus.push_back({cpu, cpu % 8});
    }
    return machine;
}

inline config::Config load_on(const Machine& machine, const std::string& text) {
    const auto loaded = config::load_text(text, "a; b: c.yaml", [&](const AdapterName& name) {
        const RdmaPort* const port = machine.find_rdma_port(name);
        return port != nullptr ? std::optional{config::AdapterFacts{port->name, port->link_layer, 1500}} : std::nullopt;
    });
    if (!loaded.config) {
        throw std::runtime_error{loaded.errors.front().message + " in\n" + text};
    }
    return *loaded.config;
}

}  // namespace isthmus::checkup
