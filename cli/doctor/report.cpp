#include "cli/doctor/report.hpp"

#include "cli/doctor/checks.hpp"

namespace isthmus::checkup {
namespace {

using Json = nlohmann::ordered_json;

/// Null for empty text, and for a number whose zero means none.
template <class T>
Json or_null(const T& value) {
    return value == T{} ? Json() : Json(value);
}

Json or_null(const std::optional<unsigned>& value) {
    return value ? Json(*value) : Json();
}

Json describe(const Machine& machine, const PciDevice& device) {
    const Result<Binding> binding = binding_of(machine, device);
    return {{"address", device.address},
            {"id", fmt::format("{:04x}:{:04x}", device.vendor_id, device.device_id)},
            {"driver", or_null(device.driver)},
            {"interfaces", device.interfaces},
            {"rdma_device", device.rdma_ports.empty() ? Json() : Json(device.rdma_ports.front().device)},
            {"link_layer", to_string(device.link_layer)},
            {"numa_node", or_null(device.numa_node)},
            {"dpdk_ready", binding.has_value()},
            {"remedy", binding ? Json() : Json(split(binding.error()).second)}};
}

Json gids_of(const RdmaPort& port) {
    Json rows = Json::array();
    const auto add = [&](const KernelGid& row) {
        rows.push_back({{"index", row.index},
                        {"gid", to_string(row.key.gid)},
                        {"roce", port.is_infiniband() ? Json() : Json(to_string(row.key.version))},
                        {"vlan", or_null(row.key.vlan.value)},
                        {"interface", or_null(row.interface)}});
    };
    if (port.is_infiniband()) {
        add({.key = {.gid = port.info.gid}});
    }
    std::ranges::for_each(port.gids, add);
    return rows;
}

Json describe(const RdmaPort& port) {
    std::vector<std::uint16_t> pkeys;
    for (const Pkey pkey : port.info.pkeys) {
        if (pkey.is_valid()) {
            pkeys.push_back(pkey.value);
        }
    }
    const auto lid_or_null = [](Lid lid) { return is_unicast(lid) ? Json(lid.value) : Json(); };
    return {{"device", port.name.device},
            {"port_number", port.name.port_number},
            {"guid", port.guid == Guid{} ? Json() : Json(to_string(port.guid))},
            {"driver", or_null(port.driver)},
            {"numa_node", or_null(port.numa_node)},
            {"link_layer", to_string(port.link_layer)},
            {"state", to_string(port.info.state)},
            {"lid", lid_or_null(port.info.lid)},
            {"manager_lid", lid_or_null(port.info.manager)},
            {"rate_gbps", or_null(port.info.rate.gigabits())},
            {"ib_mtu", port.info.mtu},
            {"pkeys", pkeys},
            {"gids", gids_of(port)}};
}

}  // namespace

Json report(const Machine& machine, const std::vector<Finding>& findings) {
    Json whole{{"status", to_string(worst_of(findings))},
               {"numa_nodes", Json::array()},
               {"pci_devices", Json::array()},
               {"rdma_ports", Json::array()},
               {"findings", Json::array()}};
    for (const auto& [number, node] : machine.nodes) {
        whole["numa_nodes"].push_back(
            {{"node", number}, {"cpus", node.cpus}, {"free_hugepage_bytes", node.free_hugepage_bytes}});
    }
    for (const PciDevice& device : machine.pci_devices) {
        whole["pci_devices"].push_back(describe(machine, device));
    }
    for (const RdmaPort& port : machine.rdma_ports) {
        whole["rdma_ports"].push_back(describe(port));
    }
    for (const Finding& finding : findings) {
        whole["findings"].push_back({{"status", to_string(finding.status)},
                                     {"check", finding.check},
                                     {"subject", finding.subject},
                                     {"message", finding.message},
                                     {"remedy", or_null(finding.remedy)}});
    }
    return whole;
}

}  // namespace isthmus::checkup
