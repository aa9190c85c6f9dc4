#include "tests/simulation/plan.hpp"

#include "lib/base/format.hpp"
#include "lib/ipoib/mgid.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus::simulation {
namespace {

/// Two bytes of an IPv4 address.
std::string dotted(NodeId node) {
    return fmt::format("{}.{}", (node + 1) >> 8, (node + 1) & 0xff);
}

std::string fabric_port(NodeId node, NetworkType type) {
    if (type == NetworkType::infiniband) {
        return "type: ib-lab";
    }
    return fmt::format("type: roce, mtu: 2200, gids: {{main: {{address: '{}', roce: {}}}}}",
                       type == NetworkType::roce_v2_ipv4 ? fmt::format("192.168.{}/16", dotted(node))
                                                         : fmt::format("fd02::{:x}/64", node + 1),
                       type == NetworkType::roce_v1 ? "v1" : "v2");
}

std::string interfaces(NodeId node, const FabricPlan& fabric, const NodePlan& plan) {
    std::string text = fmt::format(
        R"(interfaces:
  eth0:
    port: lan
    addresses: [10.{0}.1/24, 'fd00:{1:x}::1/64']
    neighbors: {{10.{0}.2: '{2}', 'fd00:{1:x}::2': '{2}'}}
  ib0:
    port: fabric
    qpn: {3}
    send-only-time: 1s
    {4}
    {5}
)",
        dotted(node), node + 1, host_mac, plan.qpn.value,
        plan.is_connected ? "mode: connected\n    connection-idle-time: 2s" : "",
        fmt::format(fmt::runtime(fabric.has_ipv6 ? "addresses: [172.16.{0}/16, 'fd01::{1:x}/64', 'fe80::{1:x}/64']"
                                                 : "addresses: [172.16.{0}/16]\n    link-local: false"),
                    dotted(node), node + 1));
    if (plan.has_second_partition) {
        text += fmt::format("  ib1: {{port: fabric, pkey: 0x8001, addresses: [172.17.{}/16], link-local: false}}\n",
                            dotted(node));
    }
    if (fabric.has_failover && node < 2) {
        text += fmt::format(R"(  election: {{port: lan, vlan: 99, addresses: [198.18.0.{}/24], link-local: false}}
failover:
  main:
    interface: election
    id: 1
    priority: {}
    interval: 200ms
    addresses: {{election: [198.18.0.250], ib0: [172.16.255.250]}}
)",
                            node + 1, 200 - 100 * node);
    }
    return text;
}

std::string routes(NodeId node, const FabricPlan& fabric, const NodePlan& plan) {
    std::string text = "routes:\n";
    for (const NodeId partner : fabric.partners_of(node)) {
        text += fmt::format("  - {{to: 10.{0}.0/24, via: 172.16.{0}}}\n", dotted(partner));
        text += fabric.has_ipv6 ? fmt::format("  - {{to: 'fd00:{0:x}::/64', via: 'fd01::{0:x}'}}\n", partner + 1) : "";
    }
    text += fmt::format("multicast-forwarding:\n  routes:\n    - {{group: {}, from: eth0, to: [ib0]}}\n", host_group);
    return text + (plan.listens
                       ? fmt::format("    - {{group: {}, source: 10.0.0.0/8, from: ib0, to: [eth0]}}\n", host_group)
                       : "");
}

}  // namespace

FabricPlan FabricPlan::draw(std::optional<std::size_t> nodes) {
    Timeline& dice = timeline();
    FabricPlan plan{nodes.value_or(2 + dice.below(4)), NetworkType::infiniband, false, dice.chance(30)};
    if (!plan.is_large()) {
        plan.type = dice.chance(60) ? NetworkType::infiniband : static_cast<NetworkType>(1 + dice.below(3));
        plan.has_ipv6 = dice.chance(60);
    }
    return plan;
}

std::vector<NodeId> FabricPlan::partners_of(NodeId node) const {
    const std::set<NodeId> beside{(node + 1) % nodes, (node + nodes - 1) % nodes};
    return {beside.begin(), beside.end()};
}

NodePlan NodePlan::draw(const FabricPlan& fabric) {
    Timeline& dice = timeline();
    return {.workers = dice.chance(30) ? 2U : 1U,
            .is_connected = dice.chance(70),
            .has_second_partition = !fabric.is_large() && dice.chance(20),
            .listens = dice.below(fabric.nodes) < 2,
            .qpn = {0x40 + static_cast<std::uint32_t>(dice.below(4))}};
}

void NodePlan::redraw_one(const FabricPlan& fabric) {
    switch (timeline().below(4)) {
    case 0:
        has_second_partition = !has_second_partition;
        break;
    case 1:
        listens = !listens;
        break;
    case 2:
        qpn = draw(fabric).qpn;
        break;
    default:
        has_interfaces = !has_interfaces;
    }
}

IpAddress host_address(NodeId node, Family family) {
    if (family == Family::ipv4) {
        return IpAddress::from_ipv4(static_cast<std::uint32_t>(10 << 24 | (node + 1) << 8 | 2));
    }
    IpAddress address{{0xfd, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2}};
    store(&address.bytes[2], Be16{static_cast<std::uint16_t>(node + 1)});
    return address;
}

MacAddress mac_of(NodeId node, NodeDevice device) {
    return {{2, 0, 0, device, static_cast<std::uint8_t>(node >> 8), static_cast<std::uint8_t>(node)}};
}

// The times are short, so that things age and expire within a run.
std::string configuration_of(NodeId node, const FabricPlan& fabric, const NodePlan& plan) {
    const std::string head = fmt::format(R"(version: 1
cpus: {{control: 0, workers: {}}}
neighbor-cache: {{reachable-time: 2s, retransmit-time: 250ms, stale-time: 1s}}
ports:
  lan: {{type: ethernet, device: net_null0, mac: '{}', mtu: 9000}}
  fabric: {{device: net_null1, mac: '{}', {}}}
)",
                                         plan.workers == 1 ? "[1]" : "[1, 2]", mac_of(node, lan_device),
                                         mac_of(node, fabric_device), fabric_port(node, fabric.type));
    return plan.has_interfaces ? head + interfaces(node, fabric, plan) + routes(node, fabric, plan) : head;
}

std::set<Gid> groups_of(NodeId node, const FabricPlan& fabric, const NodePlan& plan) {
    if (!plan.has_interfaces) {
        return {};
    }
    std::set<Gid> groups{broadcast_mgid(default_pkey)};
    if (plan.has_second_partition) {
        groups.insert(broadcast_mgid({0x8001}));
    }
    if (plan.listens) {
        groups.insert(mgid_for(host_group, default_pkey));
        groups.insert(mgid_for(*IpAddress::parse("224.0.0.1"), default_pkey));
    }
    if (fabric.has_ipv6) {
        const IpAddress own = *IpAddress::parse(fmt::format("fd01::{:x}", node + 1));
        for (const IpAddress& group : {all_nodes, all_routers, solicited_node_group(own)}) {
            groups.insert(mgid_for(group, default_pkey));
        }
    }
    return groups;
}

}  // namespace isthmus::simulation
