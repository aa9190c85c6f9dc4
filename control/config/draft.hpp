// The configuration while it is being read, with what later sections need to know of earlier ones.
//
// Where an error has left something unknown, the drafts say so and the checks that depend on it are skipped. That is
// how one cause gives one error.
#pragma once

#include <functional>

#include "control/config/adapter_probe.hpp"
#include "control/config/names.hpp"
#include "control/config/subnet_index.hpp"

namespace isthmus::config {

struct Draft;

struct PortDraft {
    Draft& root;
    Port& port;
    std::optional<PortType> type;
    std::optional<AdapterName> adapter;  // by device and number, as far as that is known
    std::size_t interface_count = 0;
    bool is_mtu_known = true;
    Names gid_names{"GID entry", GidTable::capacity};
    std::vector<std::optional<isthmus::GidEntry>> gid_entries;  // beside Port::gids
    std::map<VlanId, std::size_t> vlan_users;                   // to positions in Config::interfaces
    std::map<Qpn, std::size_t> qpn_users;                       // likewise
    std::map<std::uint16_t, std::size_t> partition_users;       // likewise, on InfiniBand
};

struct VrfDraft {
    SubnetIndex subnets;
    std::map<IpAddress, std::size_t> own_addresses;  // to positions in Config::interfaces
};

struct InterfaceDraft {
    Draft& root;
    Interface& interface;  // an `mtu` of 0 is unknown
    std::size_t index = 0;
    PortDraft* port = nullptr;  // null: unknown
    bool is_vrf_known = true;
    bool are_gids_known = true;
    SubnetIndex on_link;  // its subnets, and its routes without a next hop
    std::set<IpAddress> broadcasts;
    std::optional<Value> name;  // as given

    bool is_on(PortType type) const { return port != nullptr && port->type == type; }
    bool is_on(LinkLayer link_layer) const { return is_on_fabric() && port->port.link_layer == link_layer; }
    bool is_on_fabric() const { return port != nullptr && port->type && port->type != PortType::ethernet; }
    bool is_on_link(const IpAddress& address) const { return address.is_link_local() || on_link.find(address); }
    /// Whether the gateway has it on this interface, or elsewhere in its VRF.
    bool is_own(const IpAddress& address) const;
};

struct Draft {
    Config config;
    AdapterProbe probe;
    bool are_workers_known = true;
    std::optional<Value> cache_size;  // as given
    std::size_t access_rule_count = 0;

    Names vrf_names{"VRF", max_vrfs};
    Names port_names{"port", max_ports};
    Names interface_names{"interface", max_interfaces};

    // Each beside its list in `config`, which has its full size before the first draft refers to it.
    std::vector<VrfDraft> vrfs;
    std::deque<PortDraft> ports;
    std::deque<InterfaceDraft> interfaces;

    SubnetIndex subnets_of_unknown_vrf;

    /// What must wait until the whole file has been read.
    std::vector<std::function<void()>> deferred;
};

inline bool InterfaceDraft::is_own(const IpAddress& address) const {
    return address == interface.link_local_address ||
           (is_vrf_known && root.vrfs[interface.vrf].own_addresses.contains(address));
}

}  // namespace isthmus::config
