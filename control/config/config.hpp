// The effective configuration: checked, with every default filled in and every name resolved to a position.
// Lists keep the order of the file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <isthmus/gid_table.hpp>

#include "lib/base/time.hpp"
#include "lib/ib/adapter_name.hpp"
#include "lib/ib/management.hpp"
#include "lib/net/link_address.hpp"
#include "lib/rc/faults.hpp"
#include "lib/roce/kernel_gids.hpp"

namespace isthmus::config {

inline constexpr std::size_t max_workers = 64;
inline constexpr std::size_t max_ports = 32;
inline constexpr std::size_t max_interfaces = 4096;
inline constexpr std::size_t max_verbs_interfaces = 128;  // of one port
inline constexpr std::size_t max_vrfs = 1024;
inline constexpr std::size_t max_next_hops = 64;       // of one route
inline constexpr std::size_t max_peers = 256;          // of one interface
inline constexpr std::size_t max_subscriptions = 512;  // likewise

/// Where something stands in the file, counted from 1. Kept for the faults that only show at start-up.
struct Position {
    unsigned line = 1;
    unsigned column = 1;

    /// Where a thing stands is no part of what it is.
    bool operator==(const Position& /*other*/) const { return true; }
};

enum class Idle : std::uint8_t { sleep, poll };
enum class Hugepages : std::uint8_t { automatic, on, off };
enum class PortType : std::uint8_t { ethernet, roce, verbs, ib_lab };

constexpr std::string_view name_of(PortType type) {
    constexpr std::array names{"ethernet", "roce", "verbs", "ib-lab"};
    return names.at(static_cast<std::size_t>(type));
}

struct Cpus {
    Position position;
    unsigned control = 0;
    std::vector<unsigned> workers;  // the CPU of each worker; several may share one

    bool operator==(const Cpus&) const = default;
};

struct NeighborCache {
    std::size_t size = 262144;                           // learned and configured, over all interfaces
    Duration reachable_time = std::chrono::seconds{30};  // how long an answer is trusted
    Duration retransmit_time = std::chrono::seconds{1};  // between unanswered requests
    Duration stale_time = std::chrono::seconds{60};      // how long an unused entry stays after that

    bool operator==(const NeighborCache&) const = default;
};

struct Metrics {
    Position position;
    IpAddress address;
    std::uint16_t port = 0;

    bool operator==(const Metrics&) const = default;
};

struct Vrf {
    Position position;
    std::string name;
    std::optional<std::uint32_t> kernel_table;  // whose routes are mirrored
};

struct GidEntry {
    Position position;
    std::string name;
    std::optional<Prefix> address;  // absent only in "default", whose address comes from the port's MAC
    RoceVersion version = RoceVersion::v2;
    VlanId vlan;
    std::optional<MacAddress> mac;  // absent: the port's
    std::optional<IpAddress> gateway;
    std::map<IpAddress, MacAddress> neighbors;

    /// The entry as it goes into the table of a port with this MAC.
    isthmus::GidEntry on_port(MacAddress port_mac) const {
        if (!address) {
            return isthmus::GidEntry::link_local(port_mac, version);
        }
        return {.key = {address->address.gid(), mac.value_or(port_mac), vlan, version},
                .prefix_length = address->gid_length(),
                .gateway = gateway ? std::optional{gateway->gid()} : std::nullopt};
    }
    /// What to look for in the table of a RoCE adapter.
    GidSelector selector() const { return {on_port({}), !address}; }

    bool operator==(const GidEntry&) const = default;
    /// Whatever its neighbours.
    bool is_same_entry(const GidEntry& other) const {
        return std::tie(name, address, version, vlan, mac, gateway) ==
               std::tie(other.name, other.address, other.version, other.vlan, other.mac, other.gateway);
    }
};

struct Port {
    Position position;
    std::string name;
    PortType type = PortType::ethernet;
    std::string device;                   // DPDK's
    AdapterName adapter;                  // of a verbs port
    std::optional<LinkLayer> link_layer;  // of a fabric port; absent if only the adapter could tell, and was not asked
    std::optional<MacAddress> mac;        // absent: the device's
    std::uint16_t mtu = 1500;             // on a verbs port the adapter's, or zero if that was not asked
    std::vector<std::size_t> workers;     // positions in Cpus::workers; never empty
    std::optional<std::uint16_t> queues;  // absent: as the device and the workers suggest
    std::vector<GidEntry> gids;           // on a fabric port the first is always "default"
    std::optional<std::uint16_t> rping_server;  // the port number that it listens on
    rc::Faults faults;
    std::size_t spare_interfaces = 3;  // of a verbs port: how many more a reload may add

    std::string device_text() const { return type == PortType::verbs ? to_string(adapter) : device; }
};

/// A node that gets its own copy of every multicast packet.
struct Peer {
    Gid gid;
    Qpn qpn = multicast_qpn;  // unless it was given as a whole link address

    bool operator==(const Peer&) const = default;
};

struct Ipoib {
    std::vector<std::size_t> gids;  // positions in Port::gids; never empty
    Pkey pkey = default_pkey;
    std::optional<Qpn> qpn;
    Duration send_only_time = std::chrono::seconds{60};
    bool is_connected = false;            // its mode
    std::size_t connection_limit = 2048;  // in queue pairs
    Duration connection_idle_time = std::chrono::minutes{5};
    // The next six are for RoCE. On InfiniBand `ib_mtu` is only what the port can carry.
    Qkey qkey;
    bool has_own_qkey = false;  // neither the default, nor that of another interface on the port
    std::uint16_t ib_mtu = 0;
    std::uint8_t traffic_class = 0;
    Prefix group_range;
    std::vector<Peer> peers;              // may include this node, so that all nodes can share one list
    std::vector<std::size_t> forward_to;  // positions in Config::interfaces: the IPoIB interfaces open to this one

    bool operator==(const Ipoib&) const = default;
};

// The settings of the roles, each in a header of its own. They are null unless they are configured.
struct Access;
struct DhcpRelay;
struct Failover;
struct MulticastForwarding;
struct NeighborProxy;
struct RouterAdvertisements;

struct Interface {
    Position position;
    std::string name;
    std::size_t port = 0;
    std::size_t vrf = 0;
    VlanId vlan;                                  // Ethernet only: on RoCE it is the GID entry's
    std::uint16_t mtu = 0;                        // of IP packets
    bool ipv6 = true;                             // whether it has a link-local address, and so speaks IPv6 at all
    std::optional<IpAddress> link_local_address;  // absent: derived at start-up
    std::vector<Prefix> addresses;
    std::map<IpAddress, LinkAddress> neighbors;
    std::set<IpAddress> multicast;  // the groups that it receives
    std::string host_interface;     // the name of its TUN device; empty if it has none
    std::optional<Ipoib> ipoib;     // present on fabric ports
    std::shared_ptr<const Access> access;
    std::shared_ptr<const DhcpRelay> dhcp_relay;
    std::shared_ptr<const NeighborProxy> neighbor_proxy;
    std::shared_ptr<const RouterAdvertisements> router_advertisements;
};

struct NextHop {
    std::size_t interface = 0;
    std::optional<IpAddress> via;  // absent: the destination is on the link
};

struct Route {
    Prefix to;  // no host bits
    std::size_t vrf = 0;
    std::uint32_t metric = 0;
    std::vector<NextHop> next_hops;  // never empty
};

struct Config {
    std::string file;  // as the user named it
    std::string name = "isthmus";
    Cpus cpus;
    Idle idle = Idle::sleep;
    Hugepages hugepages = Hugepages::automatic;
    std::vector<std::string> eal;
    NeighborCache neighbor_cache;
    std::optional<Metrics> metrics;
    std::vector<Vrf> vrfs;  // the first is always "default"
    std::vector<Port> ports;
    std::vector<Interface> interfaces;
    std::vector<Route> routes;
    std::shared_ptr<const Failover> failover;
    std::shared_ptr<const MulticastForwarding> multicast_forwarding;
};

}  // namespace isthmus::config
