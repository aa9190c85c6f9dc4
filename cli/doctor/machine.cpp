#include "cli/doctor/machine.hpp"

#include <algorithm>

#include "dataplane/ethernet/driver.hpp"

namespace isthmus::checkup {

const RdmaPort* Machine::find_rdma_port(const AdapterName& name) const {
    const auto found = std::ranges::find_if(
        rdma_ports, [&](const RdmaPort& port) { return name.guid ? port.guid == name.guid : port.name == name; });
    return found == rdma_ports.end() ? nullptr : &*found;
}

const PciDevice* Machine::find_pci_device(const std::string& device) const {
    const auto found = std::ranges::find(pci_devices, Driver{device}.pci_address().value_or(""), &PciDevice::address);
    return found == pci_devices.end() ? nullptr : &*found;
}

std::optional<unsigned> Machine::node_of_cpu(unsigned cpu) const {
    for (const auto& [number, node] : nodes) {
        if (std::ranges::count(node.cpus, cpu) != 0) {
            return number;
        }
    }
    return std::nullopt;
}

std::string to_ranges(std::vector<unsigned> numbers) {
    std::ranges::sort(numbers);
    std::string text;
    for (auto first = numbers.begin(); first != numbers.end();) {
        const auto gap = std::adjacent_find(first, numbers.end(), [](unsigned a, unsigned b) { return b > a + 1; });
        const auto last = gap == numbers.end() ? gap - 1 : gap;
        text.append(text.empty() ? "" : ",").append(std::to_string(*first));
        if (*last != *first) {
            text.append("-").append(std::to_string(*last));
        }
        first = last + 1;
    }
    return text;
}

}  // namespace isthmus::checkup
