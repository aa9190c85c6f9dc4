// All the interfaces and routes that a configuration asks for, with what it only implies: link-local addresses, the
// routes of addresses, and the underlays of GID entries. Things go by names here, so two blueprints can be compared.
#pragma once

#include "control/config/config.hpp"
#include "control/ip/route_type.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus {

struct Blueprint {
    /// What a link is made from. When any of it changes, the interface is replaced.
    struct Link {
        std::size_t port = 0;
        VlanId vlan;
        MacAddress mac;  // Ethernet
        std::uint16_t mtu = 0;
        std::optional<config::Ipoib> ipoib;     // without `gids`, `has_own_qkey` and `forward_to`
        std::vector<config::GidEntry> entries;  // IPoIB; without their neighbours

        bool operator==(const Link&) const = default;
    };

    struct Interface {
        std::string key;  // its name, but an underlay is known by its port, VLAN and MAC
        std::string name;
        config::Position position;
        Link link;
        std::string vrf;
        std::vector<Prefix> addresses;
        std::map<IpAddress, LinkAddress> neighbors;
        std::set<IpAddress> routers;  // with the neighbour proxy: the configured routes' next hops here
        std::set<IpAddress> multicast;
        std::set<std::string> forward_to;
        std::string host_interface;
        bool has_own_qkey = false;
        std::vector<std::size_t> carries;  // an underlay's entries, by their positions in the port's

        bool is_underlay() const { return !carries.empty(); }
    };

    struct Vrf : config::Vrf {
        bool is_underlay = false;
    };

    /// Its VRF and interfaces are positions in the blueprint.
    struct Route : config::Route {
        RouteType type = RouteType::configured;
    };

    std::vector<Vrf> vrfs;              // the configured ones come first
    std::vector<Interface> interfaces;  // likewise
    std::vector<Route> routes;          // by VRF, prefix and metric
};

/// Takes the routes out of the configuration, as they may be millions. A port's identity is its MAC or its GUID.
Blueprint draw_blueprint(config::Config& config, const std::vector<Buffer>& port_identities);

}  // namespace isthmus
