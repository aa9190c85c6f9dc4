#include "control/blueprint.hpp"

#include <algorithm>

#include "lib/base/format.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

constexpr std::uint8_t link_local_length = 64;

Prefix derived_link_local(Bytes port, const std::string& name) {
    Buffer identity(name.begin(), name.end());
    append(identity, port);
    return {stable_link_local(identity), link_local_length};
}

Blueprint::Interface draw_interface(const config::Config& config, const config::Interface& configured,
                                    Bytes port_identity) {
    Blueprint::Interface drawn{.key = configured.name,
                               .name = configured.name,
                               .position = configured.position,
                               .link = {configured.port, configured.vlan, {}, configured.mtu, configured.ipoib},
                               .vrf = config.vrfs[configured.vrf].name,
                               .addresses = configured.addresses,
                               .neighbors = configured.neighbors,
                               .multicast = configured.multicast,
                               .host_interface = configured.host_interface};
    if (configured.link_local_address) {
        drawn.addresses.push_back({*configured.link_local_address, link_local_length});
    } else if (configured.ipv6) {
        drawn.addresses.push_back(derived_link_local(port_identity, configured.name));
    }
    if (!drawn.link.ipoib) {
        drawn.link.mac = load<MacAddress>(port_identity.data());
        return drawn;
    }
    config::Ipoib& ipoib = *drawn.link.ipoib;
    for (const std::size_t entry : std::exchange(ipoib.gids, {})) {
        drawn.link.entries.emplace_back(config.ports[configured.port].gids[entry]).neighbors.clear();
    }
    for (const std::size_t other : std::exchange(ipoib.forward_to, {})) {
        drawn.forward_to.insert(config.interfaces[other].name);
    }
    drawn.has_own_qkey = std::exchange(ipoib.has_own_qkey, false);
    return drawn;
}

/// For entries that share a VLAN and a MAC. It has a VRF to itself.
void add_underlay(Blueprint& blueprint, const config::Config& config, std::size_t port_index, MacAddress port_mac,
                  const std::vector<std::size_t>& entries) {
    const config::Port& port = config.ports[port_index];
    const GidKey first = port.gids[entries.front()].on_port(port_mac).key;
    const std::string key = fmt::format("{}/{}/{}", port.name, first.vlan.value, first.mac);
    Blueprint::Interface drawn{.key = key,
                               .name = port.name + "/" + port.gids[entries.front()].name,
                               .position = port.gids[entries.front()].position,
                               .link = {port_index, first.vlan, first.mac, port.mtu},
                               .vrf = key,
                               .carries = entries};
    for (const std::size_t position : entries) {
        const config::GidEntry& entry = port.gids[position];
        const Prefix address =
            entry.address.value_or(Prefix{IpAddress::from_gid(entry.on_port(port_mac).key.gid), link_local_length});
        if (std::ranges::count(drawn.addresses, address.address, &Prefix::address) == 0) {
            drawn.addresses.push_back(address);
        }
        for (const auto& [neighbor, mac] : entry.neighbors) {
            drawn.neighbors.insert_or_assign(neighbor, mac);
        }
        if (entry.gateway) {
            blueprint.routes.push_back({{.to = {IpAddress::unspecified(entry.gateway->family()), 0},
                                         .vrf = blueprint.vrfs.size(),
                                         .next_hops = {{blueprint.interfaces.size(), entry.gateway}}}});
        }
    }
    if (!std::ranges::all_of(drawn.addresses, &IpAddress::is_ipv4, &Prefix::address) &&
        std::ranges::none_of(drawn.addresses, &IpAddress::is_link_local, &Prefix::address)) {
        drawn.addresses.push_back(derived_link_local(first.mac.bytes, drawn.name));
    }
    blueprint.vrfs.push_back({{.name = key}, true});
    blueprint.interfaces.push_back(std::move(drawn));
}

void add_underlays(Blueprint& blueprint, const config::Config& config, std::size_t port, MacAddress port_mac) {
    // Unless it is used, the default entry keeps quiet: the underlay may have no IPv6.
    const bool default_is_used = std::ranges::any_of(config.interfaces, [&](const config::Interface& interface) {
        return interface.port == port && interface.ipoib && std::ranges::count(interface.ipoib->gids, 0) != 0;
    });
    const std::vector<config::GidEntry>& entries = config.ports[port].gids;
    std::map<std::pair<VlanId, MacAddress>, std::vector<std::size_t>> by_link;
    for (std::size_t position = 0; position < entries.size(); ++position) {
        if (const config::GidEntry& entry = entries[position]; entry.address || default_is_used) {
            by_link[{entry.vlan, entry.mac.value_or(port_mac)}].push_back(position);
        }
    }
    for (const auto& [link, sharing] : by_link) {
        add_underlay(blueprint, config, port, port_mac, sharing);
    }
}

void add_address_routes(Blueprint& blueprint, std::size_t interface, std::size_t vrf) {
    const auto add = [&](const Prefix& to, RouteType type) {
        blueprint.routes.push_back({{.to = to, .vrf = vrf, .next_hops = {{interface, std::nullopt}}}, type});
    };
    for (const Prefix& own : blueprint.interfaces[interface].addresses) {
        if (own.address.is_link_local()) {
            continue;  // every interface has that subnet, so it is in no table
        }
        add(Prefix::host(own.address), RouteType::local);
        if (const auto broadcast = own.broadcast()) {
            add(Prefix::host(*broadcast), RouteType::broadcast);
        }
        if (own != Prefix::host(own.address)) {
            add(own.network(), RouteType::connected);
        }
    }
}

}  // namespace

Blueprint draw_blueprint(config::Config& config, const std::vector<Buffer>& port_identities) {
    Blueprint blueprint;
    for (const config::Vrf& vrf : config.vrfs) {
        blueprint.vrfs.push_back({vrf});
    }
    for (const config::Interface& configured : config.interfaces) {
        blueprint.interfaces.push_back(draw_interface(config, configured, port_identities[configured.port]));
    }
    for (std::size_t port = 0; port < config.ports.size(); ++port) {
        if (config.ports[port].type == config::PortType::roce) {
            add_underlays(blueprint, config, port, load<MacAddress>(port_identities[port].data()));
        }
    }
    const std::size_t configured = config.interfaces.size();
    for (std::size_t index = 0; index < blueprint.interfaces.size(); ++index) {
        add_address_routes(blueprint, index,
                           index < configured ? config.interfaces[index].vrf : config.vrfs.size() + index - configured);
    }
    blueprint.routes.reserve(blueprint.routes.size() + config.routes.size());
    for (config::Route& route : std::exchange(config.routes, {})) {
        for (const config::NextHop& hop : route.next_hops) {
            if (hop.via && config.interfaces[hop.interface].neighbor_proxy) {
                blueprint.interfaces[hop.interface].routers.insert(*hop.via);
            }
        }
        blueprint.routes.push_back({std::move(route)});
    }
    // In this order each route finds what it needs of the tables in the CPU's cache.
    std::ranges::stable_sort(blueprint.routes, {}, [](const Blueprint::Route& route) {
        return std::tuple{route.vrf, to_number(route.to.address.bytes), route.to.length, route.metric};
    });
    return blueprint;
}

}  // namespace isthmus
