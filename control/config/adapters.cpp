// What only a `verbs` port has: the choice of an adapter, and the rules that follow from its being the kernel's.
#include <algorithm>
#include <charconv>

#include "control/config/sections.hpp"
#include "lib/ipoib/mgid.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus::config {
namespace {

bool is_verbs(const Value& value, const PortDraft& draft) {
    if (draft.type && draft.type != PortType::verbs) {
        value.key().error("{} is for verbs ports only; remove it", quote(value.key().text()));
    }
    return draft.type == PortType::verbs;
}

/// As ibstat, sysfs or ip writes it.
std::optional<Guid> parse_guid(std::string_view text) {
    std::string digits = lower_case(text);
    const bool has_prefix = digits.starts_with("0x");
    digits.erase(0, has_prefix ? 2 : 0);
    std::erase_if(digits, [&](char letter) { return !has_prefix && (letter == ':' || letter == '-'); });
    Guid guid;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), guid.value, 16);
    const bool is_whole =
        error == std::errc{} && end == digits.data() + digits.size() && (has_prefix || digits.size() == 16);
    return is_whole && guid.value != 0 ? std::optional{guid} : std::nullopt;
}

/// The entries that the kernel is sure to have once the port works.
std::vector<SelectedGid> expected_entries(const PortDraft& draft) {
    std::vector<SelectedGid> entries(draft.gid_entries.size());
    for (unsigned index = 0; index < entries.size(); ++index) {
        if (const auto& entry = draft.gid_entries[index]) {
            const std::string name = "entry " + quote(draft.port.gids[index].name);
            entries[index] = {*entry, {index, entry->key, entry->prefix_length, 0, name}};
        }
    }
    return entries;
}

void check_links(const PortDraft& port, const std::vector<InterfaceDraft*>& links) {
    const std::vector<SelectedGid> entries = expected_entries(port);
    std::vector<KernelGid> table;
    for (const SelectedGid& selected : entries) {
        if (!selected.kernel.is_hidden()) {
            table.push_back(selected.kernel);
        }
    }
    for (const InterfaceDraft* link : links) {
        Ipoib& ipoib = *link->interface.ipoib;
        const auto has_same_key = [&](const InterfaceDraft* other) {
            return other->interface.ipoib->qkey == ipoib.qkey;
        };
        ipoib.has_own_qkey = ipoib.qkey != default_ipoib_qkey && std::ranges::count_if(links, has_same_key) == 1;
        std::vector<SelectedGid> accepted;
        for (const std::size_t gid : ipoib.gids) {
            if (gid < entries.size() && !entries[gid].kernel.is_hidden()) {
                accepted.push_back(entries[gid]);
            }
        }
        if (const Result<> distinct = check_distinct(accepted, table, ipoib.has_own_qkey); !distinct) {
            link->name->error("{}", distinct.error().message);
            continue;
        }
        // A software port keeps such links apart by their P_Keys.
        const auto leaks_to = [&](const InterfaceDraft* other) {
            const auto meets = [&](const SelectedGid& own) {
                return std::ranges::any_of(other->interface.ipoib->gids, [&](std::size_t gid) {
                    return gid < entries.size() &&
                           own.entry.key.network_type() == entries[gid].entry.key.network_type() &&
                           own.entry.reaches(entries[gid].entry.key.gid);
                });
            };
            return other->index < link->index && has_same_key(other) && other->interface.vrf != link->interface.vrf &&
                   std::ranges::any_of(accepted, meets);
        };
        if (const auto other = std::ranges::find_if(links, leaks_to); other != links.end()) {
            link->name->error(
                "interface {}, in another VRF, would get the same broadcasts; give each link its own 'qkey'",
                quote((*other)->interface.name));
        }
    }
}

}  // namespace

void read_guid(const Value& value, PortDraft& draft) {
    if (!is_verbs(value, draft)) {
        return;
    }
    draft.port.adapter.guid = parse_guid(value.text());
    if (!draft.port.adapter.guid) {
        value.expected("a port GUID, such as 0x0002c90300a1b2c3 or 0002:c903:00a1:b2c3");
    } else if (!draft.port.adapter.device.empty()) {
        value.key().error("a port is chosen by 'device' or by 'guid'; remove one");
    }
}

void read_port_number(const Value& value, PortDraft& draft) {
    if (is_verbs(value, draft) && draft.port.adapter.guid) {
        value.key().error("a GUID names one port by itself; remove 'port-number'");
    } else if (draft.type == PortType::verbs) {
        const auto number = read_number(value, 1, 254);
        assign(draft.port.adapter.port_number, number);
        if (!number) {
            draft.port.adapter.device.clear();  // or it would be taken for the device's first port
        }
    }
}

void read_spare_interfaces(const Value& value, PortDraft& draft) {
    if (is_verbs(value, draft)) {
        assign(draft.port.spare_interfaces, read_number(value, 0, max_verbs_interfaces));
    }
}

void identify_adapter(const Value& place, PortDraft& draft) {
    Port& port = draft.port;
    if (draft.type != PortType::verbs || (port.adapter.device.empty() && !port.adapter.guid)) {
        return;
    }
    const auto facts = draft.root.probe ? draft.root.probe(port.adapter) : std::nullopt;
    const AdapterName name = facts ? facts->name : port.adapter;
    if (const auto other = std::ranges::find(draft.root.ports, name, &PortDraft::adapter);
        other != draft.root.ports.end()) {
        place.error("{} already belongs to port {}; one port takes several interfaces", quote(to_string(name)),
                    quote(other->port.name));
    }
    draft.adapter = name;
    if (facts) {
        port.link_layer = facts->link_layer;
        port.mtu = facts->link_layer == LinkLayer::ethernet
                       ? std::clamp<unsigned>(facts->ethernet_mtu, smallest_ib_mtu + roce_overhead, largest_port_mtu)
                       : largest_ib_mtu + roce_overhead;
        draft.is_mtu_known = true;
    }
}

void check_adapter_links(Draft& draft) {
    std::map<const PortDraft*, std::vector<InterfaceDraft*>> by_port;
    for (InterfaceDraft& interface : draft.interfaces) {
        if (interface.is_on(PortType::verbs) && interface.is_on(LinkLayer::ethernet) && interface.name &&
            interface.interface.ipoib->pkey == default_pkey &&
            interface.port->interface_count <= max_verbs_interfaces) {
            by_port[interface.port].push_back(&interface);
        }
    }
    for (const auto& [port, links] : by_port) {
        check_links(*port, links);
    }
}

}  // namespace isthmus::config
