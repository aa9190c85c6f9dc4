#include "control/management/topics.hpp"

#include <cmath>

#include "control/ipoib/ipoib_link.hpp"
#include "control/management/cursor.hpp"
#include "control/management/topic_parts.hpp"
#include "control/statistics.hpp"
#include "dataplane/verbs/verbs_port.hpp"

namespace isthmus {
namespace {

template <class T>
Row text_or_null(const std::optional<T>& value) {
    return value ? Row(to_string(*value)) : Row();
}

Row vlan_or_null(VlanId vlan) {
    return vlan.is_tagged() ? Row(vlan.value) : Row();
}

Row lid_or_null(Lid lid) {
    return lid == Lid{} ? Row() : Row(lid.value);
}

/// To the nearest of `steps` in a unit.
Row rounded_or_null(std::optional<double> value, double steps) {
    return value ? Row(std::round(*value * steps) / steps) : Row();
}

Row abilities_of(const OpenPort& port) {
    if (!port.fabric) {
        return Row::array({"ip"});
    }
    if (port.verbs == nullptr) {
        return port.is_infiniband() ? Row{"ip-over-ib", "subnet-manager", "qp1-sa", "qp1-cm"}
                                    : Row{"ip-over-ib", "roce-v1", "roce-v2", "local-sa", "qp1-cm"};
    }
    Row abilities = port.is_infiniband() ? Row{"ip-over-ib", "subnet-manager", "qp1-sa"} : Row::array({"ip-over-ib"});
    if (!port.is_infiniband()) {
        for (const RoceVersion version : {RoceVersion::v1, RoceVersion::v2}) {
            if (std::ranges::count(port.verbs->mirror().kernel_table(), version,
                                   [](const KernelGid& row) { return row.key.version; }) != 0) {
                abilities.push_back("roce-" + to_string(version));
            }
        }
        abilities.push_back("local-sa");
    }
    if (port.verbs->check_connectable()) {
        abilities.push_back("qp1-cm");
    }
    return abilities;
}

Row describe(const Device& device) {
    return {{"driver", device.driver_name()},
            {"mac", to_string(device.mac())},
            {"rx_queues", device.plan().rx_queues},
            {"tx_queues", device.plan().tx_queues},
            {"offloads", device.plan().offloads()}};
}

Row describe(const VerbsPort& port) {
    const VerbsPort::Statistics statistics = port.statistics();
    return {{"driver", port.driver().empty() ? Row() : Row(port.driver())},
            {"mtu", nullptr},
            {"rx_queues", statistics.queue_pairs},
            {"tx_queues", statistics.queue_pairs},
            {"adapter",
             {{"guid", to_string(port.guid())},
              {"ib_mtu", port.mtu()},
              {"shared", port.shares_memberships()},
              {"queue_depth", statistics.queue_depth},
              {"inline_size", statistics.inline_size},
              {"restarts", statistics.restarts},
              {"reopenings", statistics.reopenings}}}};
}

Row describe(const OpenPort& port, const GidKey& key) {
    return {{"gid", to_string(key.gid)},
            {"roce", port.is_infiniband() ? Row() : Row(to_string(key.version))},
            {"network", to_string(port.is_infiniband() ? NetworkType::infiniband : key.network_type())},
            {"vlan", vlan_or_null(key.vlan)},
            {"mac", port.is_infiniband() || key.mac == MacAddress{} ? Row() : Row(to_string(key.mac))}};
}

Row describe_mode(const IpoibLink& link) {
    const Connections& connections = link.connections();
    return {{"mode", connections.is_listening() ? "connected" : "datagram"},
            {"mode_problem", connections.problem().empty() ? Row() : Row(connections.problem())},
            {"datagram_mtu", mtu_or_null(link.datagram_mtu())}};
}

Row describe(const ReliablePair::Statistics& statistics) {
    return {{"worker", statistics.worker},
            {"rx_messages", statistics.rx_messages},
            {"rx_bytes", statistics.rx_bytes},
            {"tx_messages", statistics.tx_messages},
            {"tx_bytes", statistics.tx_bytes},
            {"retransmissions", statistics.retransmissions},
            {"rx_cnps", statistics.rx_cnps},
            {"tx_cnps", statistics.tx_cnps},
            {"rate_limit_bits_per_second", statistics.rate_limit == 0 ? Row() : Row(statistics.rate_limit)}};
}

void add_traffic(const std::string& direction, const TrafficTotal& traffic, Row& row) {
    row[direction + "_packets"] = traffic.packets;
    row[direction + "_bytes"] = traffic.bytes;
}

Row discard_of(const NextHopGroup& route) {
    using enum NextHopGroup::Kind;
    return route.kind == blackhole     ? Row("blackhole")
           : route.kind == unreachable ? Row("unreachable")
           : route.kind == prohibit    ? Row("prohibit")
                                       : Row();
}

auto next_interfaces(const Gateway& gateway, Cursor& cursor, std::size_t count) {
    const Interfaces& all = gateway.network().interfaces();
    const auto* const last = cursor.last<InterfaceId>();
    const auto first =
        std::ranges::find_if(all, [&](const Interface& each) { return last == nullptr || each.id > *last; });
    auto end = first;
    for (; count != 0 && end != all.end(); --count, ++end) {
        cursor.resume_after((*end).id);
    }
    return std::ranges::subrange{first, end};
}

}  // namespace

Row subscriptions_of(const Interface& interface) {
    Row groups = Row::array();
    for (const IpAddress& group : interface.subscriptions) {
        groups.push_back(to_string(group));
    }
    return groups;
}

Row gid_name(const Gateway& gateway, const Interface& interface, GidIndex entry) {
    const std::vector<GidIndex>& indexes = gateway.ports()[interface.port].gids;
    const auto found = std::ranges::find(indexes, entry);
    return found == indexes.end() ? Row()
                                  : Row(gateway.config().ports[interface.port].gids[found - indexes.begin()].name);
}

void list_ports(const Gateway& gateway, const RowSink& emit) {
    for (std::size_t index = 0; index < gateway.ports().size(); ++index) {
        const config::Port& configured = gateway.config().ports[index];
        const OpenPort& port = gateway.ports()[index];
        const PortStatistics statistics = port.statistics();
        Row row{{"name", configured.name},
                {"type", config::name_of(configured.type)},
                {"device", configured.device_text()},
                {"driver", nullptr},
                {"mac", nullptr},
                {"mtu", configured.mtu},
                {"link", link_is_up(port) ? "up" : "down"},
                {"link_layer", to_string(port.fabric ? port.fabric->link_layer() : LinkLayer::ethernet)},
                {"supports", abilities_of(port)},
                {"rx_queues", nullptr},
                {"tx_queues", nullptr},
                {"offloads", nullptr},
                {"numa_node", port.numa_node ? Row(*port.numa_node) : Row()},
                {"rx_packets", statistics.rx_packets},
                {"rx_bytes", statistics.rx_bytes},
                {"tx_packets", statistics.tx_packets},
                {"tx_bytes", statistics.tx_bytes},
                {"buffers", port.pool().size()},
                {"buffers_in_use", port.pool().in_use()},
                {"adapter", nullptr}};
        row.update(port.verbs != nullptr ? describe(*port.verbs) : describe(port.ethernet->device()));
        emit(row);
    }
}

void list_interfaces(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    const config::Config& config = gateway.config();
    for (const Interface& interface : next_interfaces(gateway, cursor, 16)) {
        if (interface.is_underlay) {
            continue;
        }
        const auto* ipoib = dynamic_cast<const IpoibLink*>(interface.link.get());
        const std::vector<Station> stations = interface.link->stations();
        Row row{{"name", interface.name},
                {"port", config.ports[interface.port].name},
                {"type", ipoib != nullptr ? "ipoib" : "ethernet"},
                {"vrf", gateway.network().vrfs().at(interface.vrf)},
                {"state", interface.link->is_up() ? "up" : "down"},
                {"problem", interface.link->is_up() ? Row() : Row(interface.link->problem())},
                {"mtu", mtu_or_null(interface.link->mtu())},
                {"mode", nullptr},
                {"mode_problem", nullptr},
                {"datagram_mtu", nullptr},
                {"vlan", vlan_or_null(interface.vlan)},
                {"link_address", stations.empty() ? Row() : Row(to_string(stations.front().address))},
                {"addresses", Row::array()},
                {"pkey", ipoib != nullptr ? Row(ipoib->pkey().value) : Row()},
                {"qkey", ipoib != nullptr && ipoib->qkey() ? Row(ipoib->qkey()->value) : Row()},
                {"qpn", ipoib != nullptr ? Row(ipoib->qpn().value) : Row()},
                {"gid_names", Row::array()},
                {"subscriptions", subscriptions_of(interface)}};
        if (ipoib != nullptr) {
            row.update(describe_mode(*ipoib));
        }
        for (const Prefix& address : interface.addresses) {
            row["addresses"].push_back(to_string(address));
        }
        for (const Station& station : ipoib != nullptr ? stations : std::vector<Station>{}) {
            row["gid_names"].push_back(gid_name(gateway, interface, station.entry));
        }
        add_traffic("rx", total_traffic(gateway, interface, &InterfaceCounters::received), row);
        add_traffic("tx", total_traffic(gateway, interface, &InterfaceCounters::sent), row);
        emit(row);
    }
}

// On a RoCE adapter the index is the kernel's, and the entries that we do not use follow without a name.
void list_gids(const Gateway& gateway, const RowSink& emit) {
    const config::Config& config = gateway.config();
    for (std::size_t port = 0; port < config.ports.size(); ++port) {
        const OpenPort& open = gateway.ports()[port];
        const auto emit_entry = [&](const Row& name, const Row& index, const GidKey& key, const Row& use) {
            Row row{{"port", config.ports[port].name}, {"name", name}, {"index", index}};
            row.update(describe(open, key));
            row.update(use);
            emit(row);
        };
        std::vector<KernelGid> others =
            open.verbs != nullptr ? open.verbs->mirror().kernel_table() : std::vector<KernelGid>{};
        for (std::size_t position = 0; position < open.gids.size(); ++position) {
            const config::GidEntry& configured = config.ports[port].gids[position];
            const GidEntry* const entry = open.fabric->gids().find(open.gids[position]);
            Row index = open.gids[position].slot();
            if (open.verbs != nullptr) {
                const auto found = open.verbs->mirror().locate(open.gids[position]);
                index = found ? Row(found->index) : Row();
                std::erase(others, found);
            }
            Row users = Row::array();
            for (const config::Interface& interface : config.interfaces) {
                if (interface.port == port && std::ranges::count(interface.ipoib->gids, position) != 0) {
                    users.push_back(interface.name);
                }
            }
            if (entry != nullptr && (configured.address || !index.is_null() || !users.empty())) {
                emit_entry(configured.name, index, entry->key,
                           {{"gateway", text_or_null(configured.gateway)}, {"interfaces", users}});
            }
        }
        for (const KernelGid& other : others) {
            emit_entry({}, other.index, other.key, {{"gateway", nullptr}, {"interfaces", Row::array()}});
        }
    }
}

Row describe_route(const Gateway& gateway, const Routes::Key& key, const Routes::Route& route) {
    constexpr std::array types{"local", "broadcast", "virtual", "shared", "connected", "static", "learned", "proxied"};
    Row hops = Row::array();
    for (const NextHop& hop : route.hops->hops) {
        hops.push_back(
            {{"interface", gateway.network().interfaces()[hop.interface].name}, {"via", text_or_null(hop.via)}});
    }
    return {{"vrf", gateway.network().vrfs().at(key.vrf)},
            {"to", to_string(key.to)},
            {"type", types.at(static_cast<std::size_t>(route.type))},
            {"metric", route.metric},
            {"active", route.published != nullptr},
            {"next_hops", hops},
            {"discard", discard_of(*route.hops)}};
}

void list_routes(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    for (const auto& [key, route] : cursor.next_of(gateway.network().routes().all())) {
        if (gateway.network().vrfs().contains(key.vrf)) {  // the others are the underlays'
            emit(describe_route(gateway, key, route));
        }
    }
}

void list_neighbors(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    for (const auto& [key, entry] : cursor.next_of(gateway.network().neighbors().cache().entries())) {
        const Interface& interface = gateway.network().interfaces()[key.interface];
        emit({{"interface", interface.name},
              {"address", to_string(key.address)},
              {"link_address", entry.station ? Row(to_string(entry.station->address)) : Row()},
              {"state", to_string(entry.state)},
              {"gid_name", entry.station ? gid_name(gateway, interface, entry.station->entry) : Row()},
              {"lid", lid_or_null(entry.station ? interface.link->lid_of(*entry.station) : Lid{})}});
    }
}

void list_groups(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    for (const Interface& interface : next_interfaces(gateway, cursor, 1)) {
        for (const GroupStatus& group : interface.link->groups()) {
            const char* const without_receiving = group.state == JoinState::none ? "none" : "send-only";
            emit({{"interface", interface.name},
                  {"gid_name", gid_name(gateway, interface, group.entry)},
                  {"group", group.group},
                  {"address", group.address.empty() ? Row() : Row(group.address)},
                  {"membership", receives(group.state) ? "full" : without_receiving},
                  {"lid", lid_or_null(group.lid)}});
        }
    }
}

void list_connections(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    using Place = std::pair<InterfaceId, Connections::Key>;
    const auto* const last = cursor.last<Place>();
    for (const Interface& interface : gateway.network().interfaces()) {
        const auto* ipoib = dynamic_cast<const IpoibLink*>(interface.link.get());
        if (ipoib == nullptr || (last != nullptr && interface.id < last->first)) {
            continue;
        }
        const auto after = last != nullptr && interface.id == last->first ? std::optional{last->second} : std::nullopt;
        const std::vector<Connections::Status> pairs = ipoib->connections().status(after, Cursor::rows_in_a_slice);
        for (const Connections::Status& pair : pairs) {
            const Connection::Status& connection = pair.connection;
            Row row{{"interface", interface.name},
                    {"gid_name", gid_name(gateway, interface, pair.peer.entry)},
                    {"link_address", to_string(IpoibAddress{connected_flag | pair.peer.qpn.value, pair.peer.gid})},
                    {"initiator", connection.is_ours ? "local" : "remote"},
                    {"state", connection.is_established ? "established" : "connecting"},
                    {"sending", pair.is_sending},
                    {"qpn", pair.local.value},
                    {"remote_qpn", connection.remote == Qpn{} ? Row() : Row(connection.remote.value)},
                    {"mtu", mtu_or_null(pair.mtu)}};
            row.update(describe(pair.statistics));
            emit(row);
        }
        if (!pairs.empty()) {
            cursor.resume_after(Place{interface.id, pairs.back().peer});
            return;
        }
    }
}

void list_drops(const Gateway& gateway, const RowSink& emit) {
    for_each_drop_total(gateway, [&](Drop reason, std::uint64_t packets) {
        emit({{"reason", name_of(reason)}, {"packets", packets}, {"description", describe(reason)}});
    });
}

void list_pools(const Gateway& gateway, const RowSink& emit) {
    for (const auto& [name, pool] : own_pools(gateway)) {
        emit({{"name", name}, {"buffers", pool->size()}, {"buffers_in_use", pool->in_use()}});
    }
}

void list_workers(const Gateway& gateway, const RowSink& emit) {
    for (std::size_t worker = 0; worker < gateway.dataplane().worker_count(); ++worker) {
        const WorkerCounters& counters = gateway.dataplane().counters(worker);
        const LoadMeter::Load load = gateway.load_of(worker);
        emit({{"worker", worker},
              {"cpu", gateway.config().cpus.workers[worker]},
              {"busy_share", rounded_or_null(load.busy_share, 1000)},
              {"cycles_per_packet", rounded_or_null(load.cycles_per_packet, 10)},
              {"burst_size", rounded_or_null(load.burst_size, 10)},
              {"packets", counters.packets.get()},
              {"bursts", counters.bursts.get()},
              {"handed_packets", counters.handed_packets.get()},
              {"busy_cycles", counters.busy_cycles.get()},
              {"events", counters.events.get()},
              {"commands", counters.commands.get()},
              {"held_packets", gateway.dataplane().held_packets(worker)}});
    }
}

}  // namespace isthmus
