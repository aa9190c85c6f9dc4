// An interface's `neighbor-proxy`.
#include "control/config/neighbor_proxy.hpp"

#include <algorithm>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

constexpr std::uint32_t most_hosts = 65536;
constexpr std::uint32_t most_groups = 4096;
constexpr unsigned most_listened_bits = 10;
constexpr std::size_t most_listened = std::size_t{1} << most_listened_bits;

struct ProxyDraft {
    const InterfaceDraft& interface;
    NeighborProxy proxy;
};

void read_listen_for(const Value& value, ProxyDraft& draft) {
    std::size_t count = 0;
    for (const Value& item : value.items(most_listened)) {
        const auto range = read_network(item);
        if (!range) {
            continue;
        }
        if (range->address.is_ipv4()) {
            item.error("ARP is broadcast, and heard in any case; list only IPv6 addresses");
        } else if (!draft.interface.on_link.find(range->address)) {
            item.error("{} is in no subnet of interface {}", to_string(*range), quote(draft.interface.interface.name));
        } else if (count += std::size_t{1} << std::min(128U - range->length, most_listened_bits + 1);
                   count > most_listened) {
            item.error("each address takes a multicast group, so at most {} can be listened for", most_listened);
            return;
        } else {
            draft.proxy.listen_for.push_back(*range);
        }
    }
}

void read_answer_gateways(const Value& value, ProxyDraft& draft) {
    assign(draft.proxy.answer_gateways, read_boolean(value));
    if (draft.proxy.answer_gateways) {
        draft.interface.root.deferred.emplace_back([value, &config = draft.interface.root.config] {
            if (config.failover) {
                value.error("the gateways of a failover pair would find hosts behind each other, and form a loop");
            }
        });
    }
}

const Keys<ProxyDraft, NeighborProxy> neighbor_proxy_keys{{
    {"max-hosts",
     [](const Value& value, ProxyDraft& draft) { assign(draft.proxy.max_hosts, read_number(value, 1, most_hosts)); },
     [](Printer& out, const NeighborProxy& proxy) { out.put(proxy.max_hosts); }},
    {"max-groups",
     [](const Value& value, ProxyDraft& draft) { assign(draft.proxy.max_groups, read_number(value, 0, most_groups)); },
     [](Printer& out, const NeighborProxy& proxy) { out.put(proxy.max_groups); }},
    {"listen-for", read_listen_for, [](Printer& out, const NeighborProxy& proxy) { out.list(proxy.listen_for); }},
    {"answer-gateways", read_answer_gateways,
     [](Printer& out, const NeighborProxy& proxy) { out.put_boolean(proxy.answer_gateways); }},
}};

/// The other interfaces of its VRF that have the subnet of `own`.
std::vector<const Interface*> others_in(const Prefix& own, const InterfaceDraft& draft) {
    const auto is_same = [&](const Prefix& other) { return other.length == own.length && own.contains(other.address); };
    std::vector<const Interface*> others;
    for (const Interface& other : draft.root.config.interfaces) {
        if (&other != &draft.interface && other.vrf == draft.interface.vrf &&
            std::ranges::any_of(other.addresses, is_same)) {
            others.push_back(&other);
        }
    }
    return others;
}

void check_subnets(const Value& place, const InterfaceDraft& draft) {
    bool shares_any = false;
    for (const Prefix& own : draft.interface.addresses) {
        for (const Interface* const other : others_in(own, draft)) {
            shares_any = true;
            if (!other->neighbor_proxy) {
                place.error("interface {} is in {} too, so it needs 'neighbor-proxy' as well", quote(other->name),
                            to_string(own.network()));
                return;
            }
        }
    }
    if (!shares_any) {
        place.error(
            "interface {} shares no subnet; give it and another interface of its VRF an address in the same "
            "one, with the same prefix length",
            quote(draft.interface.name));
    }
}

}  // namespace

void read_neighbor_proxy(const Value& value, InterfaceDraft& draft) {
    ProxyDraft settings{draft};
    if (value.is_map_or_null()) {
        neighbor_proxy_keys.read(value, settings);
    } else if (const auto is_on = as_boolean(value); !is_on) {
        value.expected("true, false or a map of settings");
    } else if (!*is_on) {
        return;
    }
    draft.interface.neighbor_proxy = std::make_shared<const NeighborProxy>(std::move(settings.proxy));
    // After any error an address or a VRF may be missing, and one cause gives one error.
    draft.root.deferred.emplace_back([value, &draft] {
        if (value.report().error_count() == 0) {
            check_subnets(value.key(), draft);
        }
    });
}

void print_neighbor_proxy(Printer& out, const Interface& interface) {
    if (interface.neighbor_proxy) {
        neighbor_proxy_keys.print(out, *interface.neighbor_proxy);
    }
}

bool is_in_shared_subnet(const IpAddress& address, const InterfaceDraft& draft) {
    return draft.interface.neighbor_proxy && std::ranges::any_of(draft.interface.addresses, [&](const Prefix& own) {
               return own.contains(address) && !others_in(own, draft).empty();
           });
}

}  // namespace isthmus::config
