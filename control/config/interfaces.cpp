// The `interfaces` section: what Ethernet and IPoIB interfaces have in common.
#include "control/config/bonds.hpp"
#include "control/config/sections.hpp"
#include "lib/ipoib/private_data.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus::config {
namespace {

void read_port(const Value& value, InterfaceDraft& draft) {
    const auto index = refuse_bond_members(value) ? std::nullopt : draft.root.port_names.resolve(value);
    if (!index) {
        return;
    }
    draft.interface.port = *index;
    draft.port = &draft.root.ports[*index];
    if (++draft.port->interface_count == max_verbs_interfaces + 1 && draft.is_on(PortType::verbs)) {
        value.error("a verbs port takes at most {} interfaces", max_verbs_interfaces);
    }
    if (draft.is_on_fabric()) {
        start_ipoib(draft);
    } else if (draft.is_on(PortType::ethernet) && draft.port->is_mtu_known) {
        draft.interface.mtu = draft.port->port.mtu;
    }
}

void read_vrf(const Value& value, InterfaceDraft& draft) {
    const auto vrf = draft.root.vrf_names.resolve(value);
    assign(draft.interface.vrf, vrf);
    draft.is_vrf_known = vrf.has_value();
}

void read_interface_vlan(const Value& value, InterfaceDraft& draft) {
    if (draft.is_on(LinkLayer::infiniband)) {
        value.key().error("InfiniBand has partitions instead of VLANs; use 'pkey'");
    } else if (draft.is_on(LinkLayer::ethernet)) {
        value.key().error("on a roce port the VLAN belongs to the GID entry; move 'vlan' there");
    } else if (draft.is_on_fabric()) {
        value.key().error("on InfiniBand use 'pkey' instead; on RoCE move 'vlan' to the GID entry");
    } else {
        assign(draft.interface.vlan, read_vlan(value));
    }
}

void print_vlan(Printer& out, const Interface& interface) {
    if (!interface.ipoib) {
        out.put(interface.vlan.value);
    }
}

void read_mtu(const Value& value, InterfaceDraft& draft) {
    Interface& interface = draft.interface;
    const bool is_connected = interface.ipoib && interface.ipoib->is_connected;
    auto mtu = read_number(value, ipv4_minimum_mtu, is_connected ? largest_connected_mtu : largest_port_mtu);
    if (mtu && interface.mtu != 0 && *mtu > interface.mtu) {
        const Port& port = draft.port->port;
        mtu =
            interface.ipoib
                ? value.error("mtu {} does not fit: ib-mtu {} - {} bytes of IPoIB header = {} (port {} has mtu {})",
                              *mtu, interface.ipoib->ib_mtu, ipoib_header_size, interface.mtu, quote(port.name),
                              port.mtu)
                : value.error("mtu {} exceeds the mtu {} of port {}; raise that one", *mtu, port.mtu, quote(port.name));
    }
    interface.mtu = mtu.value_or(0);
}

void print_mtu(Printer& out, const Interface& interface) {
    if (interface.mtu != 0) {
        out.put(interface.mtu);
    }
}

/// In connected mode too, neighbour discovery and multicast travel in datagrams. 0 is unknown.
unsigned datagram_mtu(const Interface& interface) {
    const bool has_ib_mtu = interface.ipoib && interface.ipoib->ib_mtu != 0;
    return has_ib_mtu ? std::min<unsigned>(interface.mtu, interface.ipoib->ib_mtu - ipoib_header_size) : interface.mtu;
}

bool is_too_small_for_ipv6(const Interface& interface) {
    return interface.mtu != 0 && datagram_mtu(interface) < ipv6_minimum_mtu;
}

/// Names the outermost setting that keeps the MTU down.
std::string remedy_for_small_mtu(const Interface& interface, const Port& port) {
    constexpr unsigned needed_ib_mtu = 2048;
    if (!interface.ipoib) {
        return fmt::format("raise the {}'s mtu", port.mtu < ipv6_minimum_mtu ? "port" : "interface");
    }
    if (const unsigned fitting = ib_mtu_within(port.mtu); port.mtu != 0 && fitting < needed_ib_mtu) {
        return fmt::format(
            "the mtu {} of port {} fits ib-mtu {}, less {} bytes of IPoIB header; raise {} "
            "to at least {}",
            port.mtu, quote(port.name), fitting, ipoib_header_size,
            port.type == PortType::verbs ? "the MTU of its network interface" : "the port's mtu",
            needed_ib_mtu + roce_overhead);
    }
    if (interface.ipoib->ib_mtu < needed_ib_mtu) {
        return fmt::format("raise its ib-mtu to {}", needed_ib_mtu);
    }
    return "raise the interface's mtu";
}

bool check_ipv6(const Value& place, const InterfaceDraft& draft) {
    const Interface& interface = draft.interface;
    if (is_too_small_for_ipv6(interface) && draft.port != nullptr) {
        place.error("IPv6 needs an MTU of {}, but interface {} has {}{}: {}", ipv6_minimum_mtu, quote(interface.name),
                    datagram_mtu(interface), datagram_mtu(interface) < interface.mtu ? " for datagrams" : "",
                    remedy_for_small_mtu(interface, draft.port->port));
        return false;
    }
    if (!interface.ipv6 && !is_too_small_for_ipv6(interface)) {
        place.error("IPv6 needs a link-local address, which is turned off on interface {}; remove its 'link-local'",
                    quote(interface.name));
        return false;
    }
    return true;
}

void set_link_local_address(const Value& place, const IpAddress& address, Interface& interface) {
    if (interface.link_local_address) {
        place.error("an interface has one link-local address, and this one already has {}",
                    to_string(*interface.link_local_address));
    } else {
        interface.link_local_address = address;
    }
}

void read_link_local(const Value& value, InterfaceDraft& draft) {
    const std::vector<Value> items = value.items();
    if (items.empty() || as_boolean(value) == false) {
        draft.interface.ipv6 = false;
        return;
    }
    for (const Value& item : items) {
        const std::string word = lower_case(item.text());
        const auto prefix = Prefix::parse(word);
        const auto address = prefix ? prefix->address : IpAddress::parse(word);
        if (word == "ipv6" || as_boolean(item) == true) {
            check_ipv6(item, draft);
        } else if (address && address->is_link_local()) {
            check_ipv6(item, draft);
            set_link_local_address(item, *address, draft.interface);
        } else if (word == "ipv4") {
            item.error("IPv4 link-local addresses are not assigned automatically; list one under 'addresses'");
        } else {
            item.expected("[ipv6], [] or an fe80:: address");
        }
    }
}

void print_link_local(Printer& out, const Interface& interface) {
    if (interface.link_local_address) {
        out.put(interface.link_local_address);
    } else {
        out.list(interface.ipv6 ? std::vector{"ipv6"} : std::vector<const char*>{});
    }
}

void add_subnet(const Prefix& subnet, InterfaceDraft& draft) {
    Draft& root = draft.root;
    draft.on_link.insert(subnet, draft.index);
    (draft.is_vrf_known ? root.vrfs[draft.interface.vrf].subnets : root.subnets_of_unknown_vrf)
        .insert(subnet, draft.index);
}

void add_address(const Value& place, const Prefix& prefix, InterfaceDraft& draft) {
    Config& config = draft.root.config;
    draft.interface.addresses.push_back(prefix);
    add_subnet(prefix, draft);
    if (const auto broadcast = prefix.broadcast()) {
        draft.broadcasts.insert(*broadcast);
    }
    if (draft.is_vrf_known) {
        auto& own_addresses = draft.root.vrfs[draft.interface.vrf].own_addresses;
        if (const auto [owner, is_new] = own_addresses.try_emplace(prefix.address, draft.index); !is_new) {
            place.error("{} is already an address of interface {} in VRF {}", to_string(prefix.address),
                        quote(config.interfaces[owner->second].name), quote(config.vrfs[draft.interface.vrf].name));
        }
    }
}

void read_addresses(const Value& value, InterfaceDraft& draft) {
    for (const Value& item : value.items()) {
        const auto prefix = read_host_prefix(item);
        if (!prefix) {
            // It might have been any subnet of its family, so no neighbour or next hop is to blame for missing it.
            const bool is_ipv6 = item.text().find(':') != std::string_view::npos;
            add_subnet({IpAddress::unspecified(is_ipv6 ? Family::ipv6 : Family::ipv4), 0}, draft);
            continue;
        }
        check_family(item, prefix->address, draft);
        if (prefix->address.is_link_local()) {
            set_link_local_address(item, prefix->address, draft.interface);
        } else {
            add_address(item, *prefix, draft);
        }
    }
}

void read_multicast(const Value& value, InterfaceDraft& draft) {
    for (const Value& item : value.items(max_subscriptions)) {
        const auto group = read_multicast_group(item);
        if (group && check_family(item, *group, draft) && !draft.interface.multicast.insert(*group).second) {
            item.error("{} is listed twice", to_string(*group));
        }
    }
}

std::vector<Key<InterfaceDraft, Interface>> all_keys() {
    std::vector<Key<InterfaceDraft, Interface>> keys{
        {"port", read_port,
         [](Printer& out, const Interface& interface) { out.put(out.config().ports[interface.port].name); }},
        {"vrf", read_vrf,
         [](Printer& out, const Interface& interface) { out.put(out.config().vrfs[interface.vrf].name); }},
        {"vlan", read_interface_vlan, print_vlan},
        {"mtu", read_mtu, print_mtu},
        {"link-local", read_link_local, print_link_local},
        {"addresses", read_addresses, [](Printer& out, const Interface& interface) { out.list(interface.addresses); }},
        {"neighbors", read_neighbors, [](Printer& out, const Interface& interface) { out.put(interface.neighbors); }},
        {"neighbor-proxy", read_neighbor_proxy, print_neighbor_proxy},
        {"multicast", read_multicast, [](Printer& out, const Interface& interface) { out.list(interface.multicast); }},
        {"host-interface", read_host_interface, print_host_interface},
        {"access", read_access, print_access},
        {"dhcp-relay", read_dhcp_relay, print_dhcp_relay},
        {"router-advertisements", read_router_advertisements, print_router_advertisements},
    };
    const auto ipoib = ipoib_keys();
    keys.insert(keys.begin() + 1, ipoib.begin(), ipoib.end());  // they depend on the port, and the MTU on them
    return keys;
}

const Keys<InterfaceDraft, Interface> interface_keys{
    all_keys(),
    {bond_refusal(),
     overlay_refusal(),
     {{"gateway", "route"}, "routes stand in the top-level list, as in 'routes: [{to: default, via: 192.0.2.254}]'"}}};

void claim_vlan(const Value& place, InterfaceDraft& draft) {
    const VlanId vlan = draft.interface.vlan;
    if (const auto [user, is_new] = draft.port->vlan_users.try_emplace(vlan, draft.index); !is_new) {
        place.error("interface {} already takes {} on port {}; give this one another 'vlan'",
                    quote(draft.root.config.interfaces[user->second].name),
                    vlan.is_tagged() ? fmt::format("VLAN {}", vlan.value) : "the untagged frames",
                    quote(draft.port->port.name));
    }
}

void read_interface(const Value& value, InterfaceDraft& draft) {
    Interface& interface = draft.interface;
    interface.position = value.key().position();
    interface.name = value.key().text();

    const Section section = interface_keys.read(value, draft);
    section.require(value.key(), "port", "name one of 'ports'");
    if (section.is_sound({"gid", "pkey", "qkey", "vrf"})) {
        draft.name = value.key();  // only then can its link be compared with the others
    }
    if (draft.is_on(PortType::ethernet) && section.is_sound({"vlan"})) {
        const Value* vlan = section.find("vlan");
        claim_vlan(vlan != nullptr ? *vlan : value.key(), draft);
    }
    if (draft.is_on_fabric() && section.find("gid") == nullptr) {
        choose_gid(value.key(), draft);
    }
    if (draft.is_on(LinkLayer::infiniband) && section.is_sound({"pkey"})) {
        const Value* pkey = section.find("pkey");
        claim_partition(pkey != nullptr ? *pkey : value.key(), draft);
    }
    if (is_too_small_for_ipv6(interface)) {
        interface.ipv6 = false;
    }
}

}  // namespace

bool check_family(const Value& place, const IpAddress& address, const InterfaceDraft& draft) {
    return address.is_ipv4() || check_ipv6(place, draft);
}

void read_interfaces(const Value& value, Draft& draft) {
    const std::vector<Value> entries = draft.interface_names.declare(value);
    draft.config.interfaces.resize(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) {
        draft.interfaces.push_back({.root = draft, .interface = draft.config.interfaces[i], .index = i});
        read_interface(entries[i], draft.interfaces.back());
    }
}

void print_interfaces(Printer& out, const Config& config) {
    out.by_name(config.interfaces, [&](const Interface& interface) { interface_keys.print(out, interface); });
}

}  // namespace isthmus::config
