// What a seed makes of the fabric and of each gateway, and the configuration that says so.
#pragma once

#include "tests/simulation/ledger.hpp"

namespace isthmus::simulation {

/// The devices of a node.
enum NodeDevice : std::uint8_t { lan_device, fabric_device };

struct FabricPlan {
    std::size_t nodes = 0;
    NetworkType type{};
    bool has_ipv6 = false;
    bool has_failover = false;  // between the first two nodes, of which the first is preferred

    /// With no number of nodes, a few.
    static FabricPlan draw(std::optional<std::size_t> nodes);

    bool is_large() const { return nodes > 16; }
    /// Those that a node sends to. Each has routes for the other.
    std::vector<NodeId> partners_of(NodeId node) const;
};

/// The first two stay as they are while the gateway runs.
struct NodePlan {
    unsigned workers = 1;
    bool is_connected = false;
    bool has_interfaces = true;
    bool has_second_partition = false;
    bool listens = false;  // to the group that all hosts send to
    Qpn qpn;

    static NodePlan draw(const FabricPlan& fabric);
    void redraw_one(const FabricPlan& fabric);
};

IpAddress host_address(NodeId node, Family family);
MacAddress mac_of(NodeId node, NodeDevice device);
inline const IpAddress host_group = IpAddress::from_ipv4(0xef010101);
inline constexpr MacAddress host_mac{{2, 0, 0, 0, 0xff, 0xff}};

std::string configuration_of(NodeId node, const FabricPlan& fabric, const NodePlan& plan);
/// The MGIDs that it needs to receive.
std::set<Gid> groups_of(NodeId node, const FabricPlan& fabric, const NodePlan& plan);

}  // namespace isthmus::simulation
