// An interface's `dhcp-relay`.
#include "control/config/dhcp_relay.hpp"

#include <algorithm>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

struct RelayDraft {
    const InterfaceDraft& interface;
    DhcpRelay& relay;
};

void check_partition_is_open(const Value& place, const IpAddress& server, const InterfaceDraft& draft) {
    const Interface& own = draft.interface;
    const auto index = draft.is_vrf_known ? draft.root.vrfs[own.vrf].subnets.find(server) : std::nullopt;
    if (!index || *index == draft.index || !own.ipoib) {
        return;
    }
    if (const Interface& other = draft.root.config.interfaces[*index];
        other.ipoib && std::ranges::count(own.ipoib->forward_to, *index) == 0) {
        place.warning("{} is behind IPoIB interface {}, which is closed to this one; add it to 'forward-to'",
                      to_string(server), quote(other.name));
    }
}

void read_servers(const Value& value, RelayDraft& draft) {
    std::vector<IpAddress>& servers = draft.relay.servers;
    const std::vector<Value> items = value.items(DhcpRelay::most_servers);
    if (items.empty()) {
        value.expected("the address of a DHCP server, or a list of them");
    }
    for (const Value& item : items) {
        const auto server = read_address(item);
        if (server && !server->is_ipv4()) {
            item.error("only DHCPv4 is relayed; give the server's IPv4 address");
        } else if (server && std::ranges::count(servers, *server) != 0) {
            item.error("{} is listed twice", to_string(*server));
        } else if (server) {
            servers.push_back(*server);
            draft.interface.root.deferred.emplace_back([item, address = *server, &interface = draft.interface] {
                if (check_remote(item, address, interface)) {
                    check_partition_is_open(item, address, interface);
                }
            });
        }
    }
}

const Keys<RelayDraft, DhcpRelay> relay_keys{{
    {"servers", read_servers, [](Printer& out, const DhcpRelay& relay) { out.list(relay.servers); }},
}};

}  // namespace

void read_dhcp_relay(const Value& value, InterfaceDraft& draft) {
    const auto relay = std::make_shared<DhcpRelay>();
    RelayDraft relay_draft{draft, *relay};
    relay_keys.read(value, relay_draft).require(value.key(), "servers", "list the addresses of the DHCP servers");
    draft.interface.dhcp_relay = relay;

    // An address that could not be read stands for the whole of its family, and has had its error.
    if (std::ranges::none_of(draft.interface.addresses, &IpAddress::is_ipv4, &Prefix::address) &&
        !draft.on_link.find(IpAddress::unspecified(Family::ipv4))) {
        value.key().error("servers choose the subnet by the relay's address; give interface {} an IPv4 address",
                          quote(draft.interface.name));
    }
}

void print_dhcp_relay(Printer& out, const Interface& interface) {
    if (interface.dhcp_relay) {
        relay_keys.print(out, *interface.dhcp_relay);
    }
}

}  // namespace isthmus::config
