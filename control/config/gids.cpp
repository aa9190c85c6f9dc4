// A port's `gids`. The rules are GidTable's own, so what passes here also goes into the table at start-up.
#include <algorithm>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

constexpr std::string_view default_name = "default";

/// Stands in for the device's own MAC, which is known only at start-up.
constexpr MacAddress placeholder_mac{{0xfe, 0xff, 0xff, 0xff, 0xff, 0xfe}};

MacAddress mac_of(const Port& port) {
    return port.mac.value_or(placeholder_mac);
}

void read_version(const Value& value, GidEntry& entry) {
    const std::string word = lower_case(value.text());
    if (word == "v1" || word == "1" || word == "rocev1") {
        entry.version = RoceVersion::v1;
    } else if (word == "v2" || word == "2" || word == "rocev2") {
        entry.version = RoceVersion::v2;
    } else {
        value.expected("v1 or v2");
    }
}

/// Makes a key one that the default entry does not take.
template <void (*Read)(const Value&, GidEntry&)>
void unless_default(const Value& value, GidEntry& entry) {
    if (entry.name == default_name) {
        value.key().error(
            "the 'default' entry comes from the port's MAC and takes only 'roce' and 'neighbors'; give "
            "an entry with {} another name",
            quote(value.key().text()));
    } else {
        Read(value, entry);
    }
}

void read_entry_address(const Value& value, GidEntry& entry) {
    entry.address = read_host_prefix(value);
}

void read_entry_vlan(const Value& value, GidEntry& entry) {
    assign(entry.vlan, read_vlan(value));
}

void print_entry_vlan(Printer& out, const GidEntry& entry) {
    if (entry.address) {
        out.put(entry.vlan.value);
    }
}

void read_entry_mac(const Value& value, GidEntry& entry) {
    entry.mac = read_mac(value);
}

void read_gateway(const Value& value, GidEntry& entry) {
    entry.gateway = read_address(value);
}

const Keys<GidEntry, GidEntry> gid_keys{
    {
        {"address", unless_default<read_entry_address>,
         [](Printer& out, const GidEntry& entry) { out.put(entry.address); }},
        {"roce", read_version, [](Printer& out, const GidEntry& entry) { out.put(entry.version); }},
        {"vlan", unless_default<read_entry_vlan>, print_entry_vlan},
        {"mac", unless_default<read_entry_mac>, [](Printer& out, const GidEntry& entry) { out.put(entry.mac); }},
        {"gateway", unless_default<read_gateway>, [](Printer& out, const GidEntry& entry) { out.put(entry.gateway); }},
        {"neighbors", [](const Value& /*value*/, GidEntry& /*entry*/) { /* read once the entry is complete */ },
         [](Printer& out, const GidEntry& entry) { out.put(entry.neighbors); }},
    },
    {overlay_refusal()}};

/// The name of the first entry read so far whose key satisfies `matches`.
std::optional<std::string> find_entry(const PortDraft& draft, const auto& matches) {
    for (std::size_t i = 0; i < draft.gid_entries.size(); ++i) {
        if (draft.gid_entries[i] && matches(draft.gid_entries[i]->key)) {
            return quote(draft.port.gids[i].name);
        }
    }
    return std::nullopt;
}

bool add_to_table(const Value& name, const Section& section, const isthmus::GidEntry& entry, GidTable& table,
                  const PortDraft& draft) {
    const GidKey& key = entry.key;
    const auto added = table.add(entry);
    if (added) {
        const auto answers_too = [&](const GidKey& other) {
            return other.gid == key.gid && other.vlan == key.vlan && other.mac != key.mac;
        };
        if (const auto other = find_entry(draft, answers_too); other && draft.type != PortType::verbs) {
            name.warning(
                "{} has the address and VLAN of {} with another MAC, so ARP and ND get two answers; peers "
                "need static neighbors",
                quote(name.text()), *other);
        }
    } else if (added.error() == GidError::duplicate) {
        const auto other = find_entry(draft, [&](const GidKey& candidate) { return candidate == key; });
        name.error("{} clashes with {}: {}", quote(name.text()), other.value_or("another"), describe(added.error()));
    } else {
        const Value* gateway = section.find("gateway");
        (gateway != nullptr ? *gateway : name).error("{}", describe(added.error()));
    }
    return added.has_value();
}

void read_entry(const Value& value, GidEntry& entry, GidTable& table, PortDraft& draft) {
    entry.position = value.key().position();
    entry.name = value.key().text();
    const bool is_default = entry.name == default_name;
    const Section section = gid_keys.read(value, entry);
    if (!is_default) {
        section.require(value.key(), "address", "give one with its prefix length, such as 192.0.2.1/24");
    }

    std::optional<isthmus::GidEntry> known;
    if ((is_default || entry.address) && section.is_sound({"address"})) {
        known = entry.on_port(mac_of(draft.port));
    }
    if (const Value* neighbors = section.find("neighbors"); neighbors != nullptr && draft.type == PortType::verbs) {
        if (!neighbors->entries().empty()) {
            neighbors->key().error("the kernel resolves a RoCE adapter's neighbours; add them with `ip neighbour`");
        }
    } else if (neighbors != nullptr) {
        read_underlay_neighbors(*neighbors, known, entry.neighbors);
    }
    if (known && !(section.is_sound({"roce", "vlan", "mac", "gateway"}) &&
                   add_to_table(value.key(), section, *known, table, draft))) {
        known.reset();
    }
    if (is_default) {
        draft.gid_entries.front() = known;
    } else {
        draft.gid_entries.push_back(known);
    }
}

}  // namespace

void add_default_gid(PortDraft& draft) {
    Port& port = draft.port;
    port.gids.push_back({.position = port.position, .name = std::string{default_name}, .version = RoceVersion::v1});
    draft.gid_names.predeclare(default_name);
    draft.gid_entries.emplace_back(port.gids.front().on_port(mac_of(port)));
}

void read_gids(const Value& value, PortDraft& draft) {
    if (draft.type == PortType::ethernet) {
        value.key().error("an ethernet port has no GID table; remove 'gids', or make it 'type: roce'");
        draft.type.reset();  // either may be the mistake, so its interfaces are held to neither type
    }
    if (draft.port.link_layer == LinkLayer::infiniband) {
        value.key().error("an InfiniBand port has one GID, which the subnet manager gives it; remove 'gids'");
        return;
    }
    draft.port.link_layer = LinkLayer::ethernet;
    add_default_gid(draft);
    std::vector<Value> entries = draft.gid_names.declare(value);

    // The default entry goes into the table first, wherever the file has it.
    GidTable table;
    const auto given = std::ranges::find(entries, default_name, [](const Value& entry) { return entry.key().text(); });
    if (given != entries.end()) {
        read_entry(*given, draft.port.gids.front(), table, draft);
        entries.erase(given);
    } else {
        table.add(*draft.gid_entries.front());
    }
    for (const Value& entry : entries) {
        read_entry(entry, draft.port.gids.emplace_back(), table, draft);
    }
}

void print_gids(Printer& out, const Port& port) {
    if (port.link_layer == LinkLayer::ethernet) {
        out.by_name(port.gids, [&](const GidEntry& entry) { gid_keys.print(out, entry); });
    }
}

}  // namespace isthmus::config
