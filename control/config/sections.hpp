// The sections of the file. Each has a source file, built around its table of keys.
#pragma once

#include "control/config/draft.hpp"
#include "control/config/keys.hpp"
#include "control/config/scalars.hpp"
#include "lib/net/headers.hpp"

namespace isthmus::config {

inline constexpr std::uint16_t largest_port_mtu = 16000;
inline constexpr std::uint16_t ipoib_header_size = 4;

// root.cpp
Config read_root(const Value& value, const AdapterProbe& probe, const Cpus& defaults);
void print_root(Printer& out, const Config& config);

// cpus.cpp

std::optional<unsigned> read_cpu(const Value& value);
void read_cpus(const Value& value, Draft& draft);
void print_cpus(Printer& out, const Config& config);

// ports.cpp
Refusal overlay_refusal();
void read_ports(const Value& value, Draft& draft);
void print_ports(Printer& out, const Config& config);

// access.cpp
void read_access(const Value& value, InterfaceDraft& draft);
void print_access(Printer& out, const Interface& interface);

// adapters.cpp
void read_port_number(const Value& value, PortDraft& draft);
void read_spare_interfaces(const Value& value, PortDraft& draft);
void read_guid(const Value& value, PortDraft& draft);
/// Once the port has been named: takes the link layer and the MTU from the machine, if there is one to ask.
void identify_adapter(const Value& place, PortDraft& draft);
/// Once the interfaces have been read: whether a RoCE adapter could keep them apart.
void check_adapter_links(Draft& draft);

// dhcp_relay.cpp
void read_dhcp_relay(const Value& value, InterfaceDraft& draft);
void print_dhcp_relay(Printer& out, const Interface& interface);

// failover.cpp
void read_failover(const Value& value, Draft& draft);
void print_failover(Printer& out, const Config& config);

// faults.cpp
void read_faults(const Value& value, PortDraft& draft);
void print_faults(Printer& out, const Port& port);

// gids.cpp
void add_default_gid(PortDraft& draft);
void read_gids(const Value& value, PortDraft& draft);
void print_gids(Printer& out, const Port& port);

// host.cpp
void read_host_interface(const Value& value, InterfaceDraft& draft);
void print_host_interface(Printer& out, const Interface& interface);
/// The keys of Config::vrfs[index].
void read_vrf_keys(const Value& value, std::size_t index, Draft& draft);
void print_vrf_keys(Printer& out, const Vrf& vrf);

// interfaces.cpp
void read_interfaces(const Value& value, Draft& draft);
void print_interfaces(Printer& out, const Config& config);
/// Reports at `place`, with the reason, if `address` is IPv6 and the interface has none.
bool check_family(const Value& place, const IpAddress& address, const InterfaceDraft& draft);

// ipoib.cpp
std::vector<Key<InterfaceDraft, Interface>> ipoib_keys();
void start_ipoib(InterfaceDraft& draft);
/// For an interface that names no entry.
void choose_gid(const Value& place, InterfaceDraft& draft);
/// The subnet administrator knows one membership for each port and group, so a partition has one interface.
void claim_partition(const Value& place, InterfaceDraft& draft);
/// Reports at `place` if none of the interface's GID entries leads to `remote`.
void check_reachable(const Value& place, const Gid& remote, const InterfaceDraft& draft);

// multicast_forwarding.cpp
void read_multicast_forwarding(const Value& value, Draft& draft);
void print_multicast_forwarding(Printer& out, const Config& config);

// neighbor_proxy.cpp
void read_neighbor_proxy(const Value& value, InterfaceDraft& draft);
void print_neighbor_proxy(Printer& out, const Interface& interface);
/// Whether the address is in a subnet that the interface shares with another, so that it may be on either.
bool is_in_shared_subnet(const IpAddress& address, const InterfaceDraft& draft);

// neighbors.cpp
void read_neighbors(const Value& value, InterfaceDraft& draft);
void read_underlay_neighbors(const Value& value, const std::optional<isthmus::GidEntry>& entry,
                             std::map<IpAddress, MacAddress>& neighbors);
/// Reports at `place` if no other node on the interface's link could have `address`.
bool check_remote(const Value& place, const IpAddress& address, const InterfaceDraft& draft);
void read_neighbor_cache(const Value& value, Draft& draft);
void print_neighbor_cache(Printer& out, const Config& config);
void fit_neighbor_cache(const Value& root, Draft& draft);

// metrics.cpp
void read_metrics(const Value& value, Draft& draft);
void print_metrics(Printer& out, const Config& config);

// router_advertisements.cpp
void read_router_advertisements(const Value& value, InterfaceDraft& draft);
void print_router_advertisements(Printer& out, const Interface& interface);

// routes.cpp
void read_routes(const Value& value, Draft& draft);
void print_routes(Printer& out, const Config& config);

}  // namespace isthmus::config
