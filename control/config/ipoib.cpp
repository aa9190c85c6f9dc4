// The keys that only an interface on a fabric port has.
#include <algorithm>
#include <bit>

#include "control/config/bonds.hpp"
#include "control/config/sections.hpp"
#include "lib/ipoib/mgid.hpp"
#include "lib/ipoib/private_data.hpp"
#include "lib/roce/group_address.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus::config {
namespace {

constexpr std::uint32_t most_connections = 32768;

void read_gid(const Value& value, InterfaceDraft& draft, Ipoib& ipoib) {
    if (!draft.is_on_fabric()) {
        return;
    }
    const std::vector<Value> items = value.items(GidTable::capacity);
    if (items.empty()) {
        value.expected("the name of a GID entry, or a list of them");
        draft.are_gids_known = false;
    }
    for (const Value& item : items) {
        const auto gid = draft.port->gid_names.resolve(item);
        if (!gid) {
            draft.are_gids_known = false;
        } else if (std::ranges::count(ipoib.gids, *gid) > 0) {
            item.error("{} is listed twice", quote(item.text()));
        } else {
            ipoib.gids.push_back(*gid);
        }
    }
}

void print_gid(Printer& out, const Interface& interface, const Ipoib& ipoib) {
    out.list(ipoib.gids, [&](std::size_t gid) { out.put(out.config().ports[interface.port].gids[gid].name); });
}

void read_pkey(const Value& value, InterfaceDraft& draft, Ipoib& ipoib) {
    assign(ipoib.pkey.value, read_number(value, 0, 0xffff));
    if (!ipoib.pkey.is_valid()) {
        value.error("pkey {} names partition 0, which is invalid; the default partition is {}", to_string(ipoib.pkey),
                    to_string(default_pkey));
    } else if (draft.is_on(PortType::verbs) && ipoib.pkey != default_pkey) {
        // A later key may be the first to show that the adapter is for RoCE.
        draft.root.deferred.emplace_back([value, &draft] {
            if (draft.is_on(LinkLayer::ethernet)) {
                value.error("a RoCE adapter has only the default P_Key, {}; separate links by VLAN or by 'qkey'",
                            to_string(default_pkey));
            }
        });
    } else if (!ipoib.pkey.is_full_member() && draft.is_on(PortType::roce)) {  // on InfiniBand the port's table decides
        value.warning(
            "pkey {} makes the gateway a limited member, which other limited members cannot reach; a full "
            "member has {}",
            to_string(ipoib.pkey), to_string(ipoib.pkey.as_full_member()));
    }
}

void read_qpn(const Value& value, InterfaceDraft& draft, Ipoib& ipoib) {
    if (draft.is_on(PortType::verbs)) {
        value.key().error("an adapter chooses its own queue pair numbers; remove 'qpn'");
        return;
    }
    const auto number = read_number(value, general_services_qpn.value + 1, multicast_qpn.value - 1);
    if (!number || draft.port == nullptr) {
        return;
    }
    ipoib.qpn = Qpn{*number};
    if (const auto [user, is_new] = draft.port->qpn_users.try_emplace(*ipoib.qpn, draft.index); !is_new) {
        value.error("interface {} already has qpn {} on port {}",
                    quote(draft.root.config.interfaces[user->second].name), to_string(*ipoib.qpn),
                    quote(draft.port->port.name));
    }
}

void read_qkey(const Value& value, InterfaceDraft& /*draft*/, Ipoib& ipoib) {
    assign(ipoib.qkey.value, read_number(value, 0, 0xffffffff));
}

/// 0 is unknown.
void set_ib_mtu(Interface& interface, std::uint16_t ib_mtu) {
    interface.ipoib->ib_mtu = ib_mtu;
    interface.mtu = ib_mtu != 0 ? ib_mtu - ipoib_header_size : 0;
    if (interface.ipoib->is_connected) {
        interface.mtu = largest_connected_mtu;
    }
}

void read_mode(const Value& value, InterfaceDraft& draft, Ipoib& ipoib) {
    ipoib.is_connected = !refuse_bond_word(value) && read_choice(value, {"datagram", "connected"}) == 1;
    set_ib_mtu(draft.interface, ipoib.ib_mtu);
}

void print_mode(Printer& out, const Interface& /*interface*/, const Ipoib& ipoib) {
    out.put(ipoib.is_connected ? "connected" : "datagram");
}

void read_connection_limit(const Value& value, InterfaceDraft& /*draft*/, Ipoib& ipoib) {
    assign(ipoib.connection_limit, read_number(value, 1, most_connections));
}

void read_connection_idle_time(const Value& value, InterfaceDraft& /*draft*/, Ipoib& ipoib) {
    assign(ipoib.connection_idle_time, read_duration(value));
}

void print_connection_idle_time(Printer& out, const Interface& /*interface*/, const Ipoib& ipoib) {
    out.put(format_duration(ipoib.connection_idle_time));
}

bool check_fit(const Value& place, unsigned ib_mtu, const Port& port) {
    const unsigned largest = ib_mtu_within(port.mtu);
    if (ib_mtu > largest) {
        place.error(
            "ib-mtu {0} does not fit: {0} + {1} bytes of RoCE headers = {2}, but port {3} has mtu {4}; "
            "raise {6} to {2}, or use ib-mtu {5}",
            ib_mtu, roce_overhead, ib_mtu + roce_overhead, quote(port.name), port.mtu, largest,
            port.type == PortType::verbs ? "the MTU of its network interface" : "that");
    }
    return ib_mtu <= largest;
}

void read_ib_mtu(const Value& value, InterfaceDraft& draft, Ipoib& /*ipoib*/) {
    set_ib_mtu(draft.interface, 0);
    const auto mtu = read_number(value, smallest_ib_mtu, largest_ib_mtu);
    if (mtu && !std::has_single_bit(*mtu)) {
        value.expected("256, 512, 1024, 2048 or 4096");
    } else if (mtu && draft.is_on_fabric() &&
               (draft.port->is_mtu_known ? check_fit(value, *mtu, draft.port->port) : draft.is_on(PortType::verbs))) {
        set_ib_mtu(draft.interface, *mtu);
    }
}

void print_ib_mtu(Printer& out, const Interface& /*interface*/, const Ipoib& ipoib) {
    if (ipoib.ib_mtu != 0) {
        out.put(ipoib.ib_mtu);
    }
}

void read_traffic_class(const Value& value, InterfaceDraft& /*draft*/, Ipoib& ipoib) {
    assign(ipoib.traffic_class, read_number(value, 0, 0xff));
}

void read_group_range(const Value& value, InterfaceDraft& /*draft*/, Ipoib& ipoib) {
    const Prefix local_control{IpAddress::from_ipv4(0xe0000000), 24};
    const auto range = read_network(value);
    if (!range) {
        return;
    }
    if (!range->address.is_ipv4() || !range->address.is_multicast() || range->length < 4) {
        value.expected(fmt::format("an IPv4 multicast prefix, such as {}", to_string(default_group_range())));
    } else if (local_control.contains(range->address)) {
        value.error("group-range {} overlaps {}, which is reserved for routing protocols; use one such as {}",
                    to_string(*range), to_string(local_control), to_string(default_group_range()));
    }
    ipoib.group_range = *range;
}

std::optional<Peer> read_peer(const Value& value) {
    if (IpAddress::parse(value.text())) {
        const auto address = read_address(value);
        return address ? std::optional{Peer{address->gid()}} : std::nullopt;
    }
    if (const auto parsed = parse_link_address(value.text()); !parsed || type_of(*parsed) != LinkType::ipoib) {
        return value.expected("an underlay address, or an IPoIB link address of 20 bytes");
    }
    const auto address = read_link_address(value, LinkType::ipoib);
    if (!address) {
        return std::nullopt;
    }
    const auto& ipoib = std::get<IpoibAddress>(*address);
    return Peer{ipoib.gid, ipoib.qpn()};
}

/// A peer without a QPN stands for every queue pair at its address.
bool overlap(const Peer& a, const Peer& b) {
    return a.gid == b.gid && (a.qpn == b.qpn || a.qpn == multicast_qpn || b.qpn == multicast_qpn);
}

void read_peers(const Value& value, InterfaceDraft& draft, Ipoib& ipoib) {
    if (draft.is_on(PortType::verbs) && !value.items(max_peers).empty()) {
        value.key().error(
            "an adapter cannot receive the copies that nodes with 'peers' send; the underlay must carry multicast");
        return;
    }
    for (const Value& item : value.items(max_peers)) {
        const auto peer = read_peer(item);
        if (!peer) {
            continue;
        }
        if (std::ranges::any_of(ipoib.peers, [&](const Peer& other) { return overlap(*peer, other); })) {
            item.error("peer {} is listed twice", to_string(IpAddress::from_gid(peer->gid)));
            continue;
        }
        ipoib.peers.push_back(*peer);
        draft.root.deferred.emplace_back([item, gid = peer->gid, &draft] { check_reachable(item, gid, draft); });
    }
}

void print_peers(Printer& out, const Interface& /*interface*/, const Ipoib& ipoib) {
    out.list(ipoib.peers, [&](const Peer& peer) {
        if (peer.qpn == multicast_qpn) {
            out.put(IpAddress::from_gid(peer.gid));
        } else {
            out.put(LinkAddress{IpoibAddress{peer.qpn.value, peer.gid}});
        }
    });
}

void resolve_forward_to(const Value& value, const InterfaceDraft& draft, Ipoib& ipoib) {
    const Draft& root = draft.root;
    std::set<std::size_t> listed;
    for (const Value& item : value.items(max_interfaces)) {
        const auto index = root.interface_names.resolve(item);
        if (!index) {
            continue;
        }
        const InterfaceDraft& target = root.interfaces[*index];
        if (target.is_on(PortType::ethernet)) {
            item.error("{} is an Ethernet interface, to which forwarding is always on; list only IPoIB interfaces",
                       quote(item.text()));
        } else if (draft.is_vrf_known && target.is_vrf_known && target.interface.vrf != draft.interface.vrf) {
            item.error("{} is in VRF {}, and nothing is forwarded between VRFs", quote(item.text()),
                       quote(root.config.vrfs[target.interface.vrf].name));
        } else if (!listed.insert(*index).second) {
            item.error("{} is listed twice", quote(item.text()));
        }
        ipoib.forward_to.push_back(*index);
    }
}

void read_forward_to(const Value& value, InterfaceDraft& draft, Ipoib& ipoib) {
    draft.root.deferred.emplace_back([value, &draft, &ipoib] { resolve_forward_to(value, draft, ipoib); });
}

void print_forward_to(Printer& out, const Interface& /*interface*/, const Ipoib& ipoib) {
    out.list(ipoib.forward_to, [&](std::size_t index) { out.put(out.config().interfaces[index].name); });
}

void read_send_only_time(const Value& value, InterfaceDraft& /*draft*/, Ipoib& ipoib) {
    assign(ipoib.send_only_time, read_duration(value));
}

void print_send_only_time(Printer& out, const Interface& /*interface*/, const Ipoib& ipoib) {
    out.put(format_duration(ipoib.send_only_time));
}

template <auto Field>
void print_field(Printer& out, const Interface& /*interface*/, const Ipoib& ipoib) {
    out.put(ipoib.*Field);
}

/// A row that is refused on an Ethernet interface, and not printed there.
template <auto Read, auto Print>
Key<InterfaceDraft, Interface> ipoib_key(std::string_view name) {
    const auto read = [](const Value& value, InterfaceDraft& draft) {
        if (draft.is_on(PortType::ethernet)) {
            value.key().error("{} is for IPoIB interfaces, but port {} is of type ethernet", quote(value.key().text()),
                              quote(draft.port->port.name));
            return;
        }
        auto& ipoib = draft.interface.ipoib;  // absent if the port is unknown; the value is checked all the same
        Read(value, draft, ipoib ? *ipoib : ipoib.emplace(Ipoib{}));
    };
    const auto print = [](Printer& out, const Interface& interface) {
        if (interface.ipoib) {
            Print(out, interface, *interface.ipoib);
        }
    };
    return {name, read, print};
}

/// A row for what the subnet manager decides on InfiniBand.
template <auto Read, auto Print>
Key<InterfaceDraft, Interface> roce_key(std::string_view name) {
    constexpr auto read = [](const Value& value, InterfaceDraft& draft, Ipoib& ipoib) {
        if (draft.is_on(LinkLayer::infiniband)) {
            value.key().error(
                "{} is for RoCE; on InfiniBand the link and its groups are as the subnet manager sets them for the "
                "partition",
                quote(value.key().text()));
        } else {
            if (draft.is_on(PortType::verbs)) {
                draft.port->port.link_layer = LinkLayer::ethernet;  // if the adapter was not asked, this says so
            }
            Read(value, draft, ipoib);
        }
    };
    constexpr auto print = [](Printer& out, const Interface& interface, const Ipoib& ipoib) {
        if (out.config().ports[interface.port].link_layer == LinkLayer::ethernet) {
            Print(out, interface, ipoib);
        }
    };
    return ipoib_key<read, print>(name);
}

}  // namespace

std::vector<Key<InterfaceDraft, Interface>> ipoib_keys() {
    return {
        ipoib_key<read_gid, print_gid>("gid"),
        ipoib_key<read_pkey, print_field<&Ipoib::pkey>>("pkey"),
        ipoib_key<read_qpn, print_field<&Ipoib::qpn>>("qpn"),
        ipoib_key<read_mode, print_mode>("mode"),
        ipoib_key<read_connection_limit, print_field<&Ipoib::connection_limit>>("max-connections"),
        ipoib_key<read_connection_idle_time, print_connection_idle_time>("connection-idle-time"),
        roce_key<read_qkey, print_field<&Ipoib::qkey>>("qkey"),
        roce_key<read_ib_mtu, print_ib_mtu>("ib-mtu"),
        roce_key<read_traffic_class, print_field<&Ipoib::traffic_class>>("traffic-class"),
        roce_key<read_group_range, print_field<&Ipoib::group_range>>("group-range"),
        roce_key<read_peers, print_peers>("peers"),
        ipoib_key<read_send_only_time, print_send_only_time>("send-only-time"),
        ipoib_key<read_forward_to, print_forward_to>("forward-to"),
    };
}

void start_ipoib(InterfaceDraft& draft) {
    draft.interface.ipoib = Ipoib{.qkey = default_ipoib_qkey, .group_range = default_group_range()};
    if (draft.port->is_mtu_known) {
        set_ib_mtu(draft.interface, ib_mtu_within(draft.port->port.mtu));
    }
}

void choose_gid(const Value& place, InterfaceDraft& draft) {
    const Port& port = draft.port->port;
    const std::size_t configured = port.gids.size() - 1;
    draft.are_gids_known = configured <= 1 && draft.port->gid_names.is_complete();
    if (configured <= 1) {
        draft.interface.ipoib->gids = {configured};
    } else {
        place.error("'gid' is missing; port {} has several entries, such as {} and {}", quote(port.name),
                    quote(port.gids[1].name), quote(port.gids[2].name));
    }
}

void claim_partition(const Value& place, InterfaceDraft& draft) {
    const Pkey pkey = draft.interface.ipoib->pkey;
    if (const auto [user, is_new] = draft.port->partition_users.try_emplace(pkey.partition(), draft.index); !is_new) {
        place.error(
            "interface {} is already in partition {} on port {}; give this one another 'pkey', or move its addresses "
            "there",
            quote(draft.root.config.interfaces[user->second].name), to_string(pkey.as_full_member()),
            quote(draft.port->port.name));
    }
}

void check_reachable(const Value& place, const Gid& remote, const InterfaceDraft& draft) {
    if (draft.is_on(LinkLayer::infiniband) && remote.is_ipv4()) {
        place.error("{} is an IPv4 address, which only RoCE has as a GID; copy the host's link address from `ip link`",
                    to_string(IpAddress::from_gid(remote)));
    }
    if (!draft.is_on(LinkLayer::ethernet) || !draft.are_gids_known) {
        return;
    }
    const auto may_reach = [&](std::size_t gid) {
        const auto& entry = draft.port->gid_entries[gid];
        return !entry || entry->reaches(remote);
    };
    if (std::ranges::none_of(draft.interface.ipoib->gids, may_reach)) {
        place.error(
            "no GID entry of interface {} reaches {}; it needs one in that subnet, or one of that family with "
            "a 'gateway'",
            quote(draft.interface.name), to_string(IpAddress::from_gid(remote)));
    }
}

}  // namespace isthmus::config
