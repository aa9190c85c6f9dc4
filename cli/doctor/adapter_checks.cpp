// RDMA ports, and the interfaces that are configured on them.
#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "dataplane/verbs/adapter.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus::checkup {
namespace {

void check_unusable(Examination& exam, const UnusablePort& port) {
    if (std::ranges::count(exam.ports(), port.name, &config::Port::adapter) != 0) {
        return;  // it is among the gateway's own refusals
    }
    exam.add(
        exam.plan == nullptr && port.is_channel_adapter ? Status::problem : Status::warning, "rdma-device",
        to_string(port.name), port.cause,
        port.is_channel_adapter ? "see the kernel's log" : "use the NIC through DPDK, as an `ethernet` or `roce` port");
}

void check_state(Examination& exam, const RdmaPort& port, Status if_bad) {
    const std::string subject = to_string(port.name);
    const PortInfo& info = port.info;
    if (const Result<> active = sa::check_active(info); !active) {
        const std::string& text = active.error().message;  // "state: remedy"
        const std::size_t joint = text.find(": ");
        exam.add(if_bad, "port-state", subject, text.substr(0, joint),
                 port.is_infiniband() ? text.substr(joint + 2) : "set its network interface up, and check its cable");
    } else if (!port.is_infiniband()) {
        exam.add(Status::ok, "port-state", subject, "the port is active");
    } else if (!is_unicast(info.manager)) {
        exam.add(if_bad, "port-state", subject, "the port knows no subnet manager", "start one, such as opensm");
    } else if (const auto found = sa::check_partition(default_pkey, info); !found) {
        exam.add(if_bad, "port-state", subject,
                 "the subnet administrator is out of reach: " + split(found.error()).first,
                 split(found.error()).second);
    } else {
        exam.add(Status::ok, "port-state", subject,
                 fmt::format("the port is active, and its manager is at LID {}", info.manager.value));
    }
}

void check_port(Examination& exam, const RdmaPort& port) {
    const bool is_configured =
        std::ranges::any_of(exam.ports(), [&](const config::Port& each) { return exam.adapter_of(each) == &port; });
    if (exam.plan != nullptr && !is_configured) {
        return;
    }
    const std::string subject = to_string(port.name);
    if (port.management) {
        exam.add(Status::ok, "rdma-device", subject,
                 port.is_infiniband() ? "this user can open its verbs and management devices"
                                      : "this user can open its verbs device");
    } else {
        exam.add(Status::problem, "rdma-device", subject, port.management.error(), "see the kernel's log");
    }
    // An adapter's second port often has no cable.
    check_state(exam, port, is_configured ? Status::problem : Status::warning);
}

void check_partition(Examination& exam, const std::string& subject, Pkey wanted, const PortInfo& port) {
    if (port.state != PortState::active) {
        return;  // no manager has filled the table yet
    }
    const Result<Pkey> key = sa::check_partition(wanted, port);
    if (!key) {
        exam.add(Status::problem, "partition", subject, key.error(), "see the subnet manager's configuration");
    } else if (key->is_full_member()) {
        exam.add(Status::ok, "partition", subject, fmt::format("the port is a full member of partition {}", *key));
    } else {
        exam.add(Status::warning, "partition", subject,
                 fmt::format("the port is only a limited member of partition {}, so other limited members cannot "
                             "reach it",
                             key->as_full_member()),
                 fmt::format("give it as {}=full in the subnet manager's configuration", guid_in(port.gid)));
    }
}

void check_gids(Examination& exam, const std::string& subject, const config::Ipoib& ipoib, const config::Port& port,
                const RdmaPort& adapter) {
    std::vector<SelectedGid> selected;
    for (const std::size_t index : ipoib.gids) {
        GidSelector selector = port.gids[index].selector();
        if (const auto row = select_gid(selector, adapter.gids)) {
            selector.entry.key = row->key;
            selected.push_back({selector.entry, *row});
        } else {
            exam.add(Status::problem, "gid", subject, row.error(),
                     fmt::format("make entry {} agree with one of the kernel's, in 'vlan', 'roce' and 'mac'",
                                 port.gids[index].name));
        }
    }
    if (const Result<> distinct = check_distinct(selected, adapter.gids, ipoib.has_own_qkey); !distinct) {
        exam.add(Status::problem, "gid", subject, distinct.error(), "give the link a 'qkey' of its own");
    } else if (selected.size() == ipoib.gids.size()) {
        exam.add(Status::ok, "gid", subject, "the kernel has its GID entries, and no other can be mistaken for them");
    }
    if (ipoib.qkey.value >> 31 != 0 && !exam.machine.privileges.net_raw) {
        exam.add(Status::problem, "permissions", subject,
                 fmt::format("Q_Key {} is a controlled one, which needs CAP_NET_RAW", ipoib.qkey),
                 "grant that capability, or use a 'qkey' below 0x80000000");
    }
}

void check_interface(Examination& exam, const config::Interface& interface) {
    const config::Port& port = exam.ports()[interface.port];
    const RdmaPort* const adapter = exam.adapter_of(port);
    if (adapter == nullptr) {
        return;
    }
    const std::string subject = "interface " + interface.name;
    if (adapter->is_infiniband()) {
        check_partition(exam, subject, interface.ipoib->pkey, adapter->info);
    } else {
        check_gids(exam, subject, *interface.ipoib, port, *adapter);
    }
    if (interface.ipoib->is_connected && exam.machine.is_kernel_cm_loaded) {
        const auto [cause, remedy] = split(Error{verbs::kernel_cm_obstacle});
        exam.add(Status::warning, "connected-mode", subject, "it will stay in datagram mode: " + cause, remedy);
    }
}

}  // namespace

void check_adapters(Examination& exam) {
    for (const UnusablePort& port : exam.machine.unusable_ports) {
        check_unusable(exam, port);
    }
    for (const RdmaPort& port : exam.machine.rdma_ports) {
        check_port(exam, port);
    }
    for (const PciDevice& device : exam.machine.pci_devices) {
        if (device.link_layer == LinkLayer::infiniband && device.rdma_ports.empty()) {
            exam.add(Status::warning, "rdma-device", device.address, "this InfiniBand adapter has no RDMA device",
                     "give it to its kernel drivers, such as mlx5_core and mlx5_ib, and see the kernel's log");
        }
    }
    if (exam.plan != nullptr) {
        for (const config::Interface& interface : exam.plan->config->interfaces) {
            check_interface(exam, interface);
        }
    }
}

}  // namespace isthmus::checkup
