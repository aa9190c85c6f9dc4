// The `ports` section.
#include <algorithm>
#include <numeric>

#include "control/config/bonds.hpp"
#include "control/config/sections.hpp"
#include "lib/roce/mtu.hpp"
#include "lib/rping/protocol.hpp"

namespace isthmus::config {
namespace {

constexpr std::uint16_t default_lab_mtu = 2200;  // for an ib-mtu of 2048

void read_type(const Value& value, PortDraft& draft) {
    const auto choice =
        refuse_bond_word(value) ? std::nullopt : read_choice(value, {"ethernet", "roce", "verbs", "ib-lab"});
    if (!choice) {
        return;
    }
    Port& port = draft.port;
    draft.type = port.type = static_cast<PortType>(*choice);
    if (port.type == PortType::roce) {
        port.link_layer = LinkLayer::ethernet;
    } else if (port.type == PortType::ib_lab) {
        port.link_layer = LinkLayer::infiniband;
        port.mtu = default_lab_mtu;
    } else if (port.type == PortType::verbs) {
        port.mtu = 0;
        draft.is_mtu_known = false;
    }
}

/// The part before the arguments. A PCI address is the same device in either letter case, with or without domain 0.
std::string device_name(std::string_view device) {
    std::string_view name = device.substr(0, device.find(','));
    if (name.find(':') == std::string_view::npos) {
        return std::string{name};
    }
    return lower_case(name.starts_with("0000:") ? name.substr(5) : name);
}

void read_device(const Value& value, PortDraft& draft) {
    const bool may_be_infiniband = draft.type == PortType::verbs || draft.type == PortType::ib_lab;
    if (may_be_infiniband && (refuse_bond_word(value) || refuse_bond_members(value))) {
        return;
    }
    const auto device = read_text(value);
    if (!device) {
        return;
    }
    if (draft.type == PortType::verbs) {
        draft.port.adapter.device = *device;
        if (device->find_first_of(":,/") != std::string::npos) {
            value.expected("the name of an RDMA device, such as mlx5_0; `isthmus doctor` lists them");
        }
        return;
    }
    const std::string name = device_name(*device);
    const auto& ports = draft.root.config.ports;
    if (name.empty()) {
        value.expected("a device name before the first comma");
    } else if (const auto other = std::ranges::find(ports, name, [](const Port& p) { return device_name(p.device); });
               other != ports.end()) {
        value.error(
            "device {} already belongs to port {}; virtual devices need distinct names, as in net_tap0 and "
            "net_tap1",
            quote(name), quote(other->name));
    }
    draft.port.device = *device;
}

void read_mtu(const Value& value, PortDraft& draft) {
    auto mtu = read_number(value, ipv4_minimum_mtu, largest_port_mtu);
    if (mtu && draft.type && draft.type != PortType::ethernet && ib_mtu_within(*mtu) == 0) {
        mtu = value.error("mtu {} is too small for {}: the smallest ib-mtu needs {} + {} bytes of headers = {}", *mtu,
                          draft.type == PortType::roce ? "RoCE" : "InfiniBand", smallest_ib_mtu, roce_overhead,
                          smallest_ib_mtu + roce_overhead);
    }
    assign(draft.port.mtu, mtu);
    draft.is_mtu_known = mtu.has_value();
}

void read_workers(const Value& value, PortDraft& draft) {
    const std::vector<unsigned>& cpus = draft.root.config.cpus.workers;
    const std::vector<Value> items = value.items(max_workers);
    if (items.empty()) {
        value.error("a port needs at least one worker; leave the key out to use all");
    }
    std::set<unsigned> chosen;
    for (const Value& item : items) {
        if (const auto cpu = read_cpu(item)) {
            chosen.insert(*cpu);
            if (draft.root.are_workers_known && std::ranges::count(cpus, *cpu) == 0) {
                item.error("no worker runs on CPU {}; add it to cpus.workers, or name a CPU from there", *cpu);
            }
        }
    }
    std::erase_if(draft.port.workers, [&](std::size_t worker) { return !chosen.contains(cpus[worker]); });
}

void print_workers(Printer& out, const Port& port) {
    std::set<unsigned> cpus;
    for (const std::size_t worker : port.workers) {
        cpus.insert(out.config().cpus.workers[worker]);
    }
    out.list(cpus);
}

/// Makes a key one that only a DPDK device has.
template <void (*Read)(const Value&, PortDraft&)>
void unless_verbs(const Value& value, PortDraft& draft) {
    if (draft.type == PortType::verbs) {
        value.key().error("a verbs port takes no {}: the adapter, its kernel driver and the fabric decide that",
                          quote(value.key().text()));
    } else {
        Read(value, draft);
    }
}

void read_port_mac(const Value& value, PortDraft& draft) {
    draft.port.mac = read_mac(value);
}

void read_queues(const Value& value, PortDraft& draft) {
    draft.port.queues = read_number(value, 1, max_workers);
}

void read_rping_server(const Value& value, PortDraft& draft) {
    const std::optional<bool> is_on = as_boolean(value);
    if (is_on == false) {
        return;
    }
    if (draft.type && draft.type != PortType::roce) {
        value.key().error("only a roce port has an rping server: {}",
                          draft.type == PortType::verbs ? "on an adapter, run rdma-core's `rping -s`"
                                                        : "rping reaches it by the IP address of a GID entry");
    } else if (is_on) {
        draft.port.rping_server = rping::default_port;
    } else if (value.text().find_first_of("0123456789") != 0) {
        value.expected("true, false or a port number");
    } else {
        draft.port.rping_server = read_number(value, 1, UINT16_MAX);
    }
}

void print_rping_server(Printer& out, const Port& port) {
    if (port.rping_server) {
        out.put(port.rping_server);
    } else if (port.type == PortType::roce) {
        out.put_boolean(false);
    }
}

void print_device(Printer& out, const Port& port) {
    if (!port.adapter.guid) {
        out.put(port.type == PortType::verbs ? port.adapter.device : port.device);
    }
}

void print_port_number(Printer& out, const Port& port) {
    if (port.type == PortType::verbs && !port.adapter.guid) {
        out.put(port.adapter.port_number);
    }
}

void print_spare_interfaces(Printer& out, const Port& port) {
    if (port.type == PortType::verbs) {
        out.put(port.spare_interfaces);
    }
}

void print_mtu(Printer& out, const Port& port) {
    if (port.type != PortType::verbs) {
        out.put(port.mtu);
    }
}

/// The GID table depends on the adapter's link layer.
void read_gids_of_port(const Value& value, PortDraft& draft) {
    identify_adapter(value.key(), draft);
    read_gids(value, draft);
}

const Keys<PortDraft, Port> port_keys{
    {
        {"type", read_type, [](Printer& out, const Port& port) { out.put(std::string{name_of(port.type)}); }},
        {"device", read_device, print_device},
        {"guid", read_guid, [](Printer& out, const Port& port) { out.put(port.adapter.guid); }},
        {"port-number", read_port_number, print_port_number},
        {"spare-interfaces", read_spare_interfaces, print_spare_interfaces},
        {"mac", unless_verbs<read_port_mac>, [](Printer& out, const Port& port) { out.put(port.mac); }},
        {"mtu", unless_verbs<read_mtu>, print_mtu},
        {"workers", read_workers, print_workers},
        {"faults", read_faults, print_faults},
        {"queues", unless_verbs<read_queues>, [](Printer& out, const Port& port) { out.put(port.queues); }},
        {"rping-server", read_rping_server, print_rping_server},
        {"gids", read_gids_of_port, print_gids},
    },
    {bond_refusal(), overlay_refusal()}};

void read_port(const Value& value, PortDraft& draft) {
    Port& port = draft.port;
    port.position = value.key().position();
    port.name = value.key().text();
    port.workers.resize(draft.root.config.cpus.workers.size());
    std::iota(port.workers.begin(), port.workers.end(), 0);

    const Section section = port_keys.read(value, draft);
    section.require(value.key(), "type", "give ethernet, roce, verbs or ib-lab");
    if (section.find("gids") == nullptr) {
        identify_adapter(value.key(), draft);
    }
    if (draft.type == PortType::verbs && section.find("guid") == nullptr) {
        section.require(value.key(), "device", "give an RDMA device, such as mlx5_0, or the port's 'guid'");
    } else if (section.find("guid") == nullptr) {
        section.require(value.key(), "device", "give a PCI address or a DPDK device, such as net_tap0,iface=lan0");
    }
    if (draft.type && draft.type != PortType::ethernet && port.gids.empty()) {
        add_default_gid(draft);
    }
}

}  // namespace

Refusal overlay_refusal() {
    return {{"vxlan", "vni", "geneve", "nvgre", "tunnel"},
            "a port tells packets apart by address, MAC, VLAN and RoCE version only, and cannot express a VXLAN or "
            "other tunnel identifier; separate tenants by VLAN"};
}

void read_ports(const Value& value, Draft& draft) {
    const std::vector<Value> entries = draft.port_names.declare(value);
    draft.config.ports.resize(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) {
        draft.ports.push_back({.root = draft, .port = draft.config.ports[i]});
        read_port(entries[i], draft.ports.back());
    }
}

void print_ports(Printer& out, const Config& config) {
    out.by_name(config.ports, [&](const Port& port) { port_keys.print(out, port); });
}

}  // namespace isthmus::config
