#include "control/config/multicast_forwarding.hpp"

#include "control/config/sections.hpp"
#include "lib/base/text.hpp"
#include "lib/multicast/interest.hpp"

namespace isthmus::config {
namespace {

using namespace std::chrono_literals;

struct ForwardingDraft {
    Draft& root;
    MulticastForwarding forwarding;
    std::set<std::tuple<IpAddress, std::optional<Prefix>, std::size_t>> seen_routes;
    std::set<std::size_t> in_proxies;
    std::map<std::size_t, std::set<std::size_t>> egresses;  // by ingress

    const Interface& interface(std::size_t index) const { return root.config.interfaces[index]; }
};

struct GroupRouteDraft {
    ForwardingDraft& all;
    MulticastRoute route;
    bool has_group = false;
    std::optional<std::size_t> from;
};

struct GroupProxyDraft {
    ForwardingDraft& all;
    MulticastProxy proxy;
    std::optional<std::size_t> upstream;
};

/// Reports at `place`, and returns false, if no packet could go from one to the other.
bool check_crossing(const Value& place, std::size_t from, std::size_t to, const ForwardingDraft& all) {
    const bool differ = all.root.interfaces[from].is_vrf_known && all.root.interfaces[to].is_vrf_known &&
                        all.interface(from).vrf != all.interface(to).vrf;
    if (from == to) {
        place.error("multicast is never sent back to {}, where it comes from", quote(all.interface(to).name));
    } else if (differ) {
        place.error("{} is in VRF {}, and nothing is forwarded between VRFs", quote(all.interface(to).name),
                    quote(all.root.config.vrfs[all.interface(to).vrf].name));
    }
    return from != to && !differ;
}

/// False if `to` is the first that is too many.
bool add_egress(std::size_t from, std::size_t to, ForwardingDraft& all) {
    std::set<std::size_t>& egresses = all.egresses[from];
    return from == to || !egresses.insert(to).second || egresses.size() != max_multicast_egresses + 1;
}

void refuse_egress(const Value& place) {
    place.error("multicast from one interface can go to at most {} others", max_multicast_egresses);
}

void print_interface(Printer& out, std::size_t index) {
    out.put(out.config().interfaces[index].name);
}

void print_interface_list(Printer& out, const std::vector<std::size_t>& indexes) {
    out.list(indexes, [&](std::size_t index) { print_interface(out, index); });
}

std::vector<Value> interface_items(const Value& value) {
    std::vector<Value> items = value.items(max_multicast_egresses);
    if (items.empty()) {
        value.expected("an interface, or a list of them");
    }
    return items;
}

// Routes.

void read_group(const Value& value, GroupRouteDraft& draft) {
    const auto group = read_multicast_group(value);
    if (group && !is_routable_group(*group)) {
        value.error("{} is for one link alone, and is never forwarded", to_string(*group));
    } else if (group) {
        draft.route.group = *group;
        draft.has_group = true;
    }
}

void read_source(const Value& value, GroupRouteDraft& draft) {
    const auto source = read_network(value);
    if (source && draft.has_group && source->address.family() != draft.route.group.family()) {
        value.error("the source and the group must be of the same IP version");
    } else if (source && *source == Prefix::host(source->address) && !source->address.is_unicast()) {
        value.expected("a sender's address, or a prefix");
    } else {
        draft.route.source = source;
    }
}

std::optional<std::size_t> read_route_interface(const Value& value, const GroupRouteDraft& draft) {
    const auto index = draft.all.root.interface_names.resolve(value);
    if (index && draft.has_group) {
        check_family(value, draft.route.group, draft.all.root.interfaces[*index]);
    }
    return index;
}

void read_from(const Value& value, GroupRouteDraft& draft) {
    draft.from = read_route_interface(value, draft);
    assign(draft.route.from, draft.from);
}

void check_partitions(const Value& place, std::size_t from, std::size_t to, const ForwardingDraft& all) {
    if (all.root.interfaces[from].is_on_fabric() && all.root.interfaces[to].is_on_fabric() &&
        std::ranges::count(all.interface(from).ipoib->forward_to, to) == 0) {
        place.error("forwarding between IPoIB interfaces is closed; add {} to 'forward-to' of {}",
                    quote(all.interface(to).name), quote(all.interface(from).name));
    }
}

void read_egresses(const Value& value, GroupRouteDraft& draft) {
    for (const Value& item : interface_items(value)) {
        const auto to = read_route_interface(item, draft);
        if (!to) {
            continue;
        }
        if (std::ranges::count(draft.route.to, *to) != 0) {
            item.error("{} is listed twice", quote(item.text()));
        } else if (draft.from && check_crossing(item, *draft.from, *to, draft.all)) {
            check_partitions(item, *draft.from, *to, draft.all);
            if (!add_egress(*draft.from, *to, draft.all)) {
                refuse_egress(item);
            }
        }
        draft.route.to.push_back(*to);
    }
}

const Keys<GroupRouteDraft, MulticastRoute> group_route_keys{{
    {"group", read_group, [](Printer& out, const MulticastRoute& route) { out.put(route.group); }},
    {"source", read_source, [](Printer& out, const MulticastRoute& route) { out.put(route.source); }},
    {"from", read_from, [](Printer& out, const MulticastRoute& route) { print_interface(out, route.from); }},
    {"to", read_egresses, [](Printer& out, const MulticastRoute& route) { print_interface_list(out, route.to); }},
}};

void read_multicast_routes(const Value& value, ForwardingDraft& all) {
    for (const Value& item : value.items(max_multicast_routes)) {
        GroupRouteDraft draft{all};
        const Section section = group_route_keys.read(item, draft);
        section.require(item, "group", "name the group, such as 'group: 239.1.2.3'");
        section.require(item, "from", "name the interface where its packets arrive");
        section.require(item, "to", "name the interfaces that get them");
        const MulticastRoute& route = draft.route;
        if (draft.has_group && draft.from && section.is_sound({"source"}) &&
            !all.seen_routes.emplace(route.group, route.source, route.from).second) {
            item.error("another route has the same group, source and 'from'; list all interfaces in one 'to'");
        }
        all.forwarding.routes.push_back(route);
    }
}

// Proxies.

std::optional<std::size_t> read_proxy_interface(const Value& value, ForwardingDraft& all) {
    const auto index = all.root.interface_names.resolve(value);
    if (index && !all.in_proxies.insert(*index).second) {
        return value.error("{} is upstream or downstream already", quote(value.text()));
    }
    return index;
}

void read_upstream(const Value& value, GroupProxyDraft& draft) {
    draft.upstream = read_proxy_interface(value, draft.all);
    assign(draft.proxy.upstream, draft.upstream);
}

void read_downstream(const Value& value, GroupProxyDraft& draft) {
    for (const Value& item : interface_items(value)) {
        const auto index = read_proxy_interface(item, draft.all);
        if (index && draft.upstream && check_crossing(item, *draft.upstream, *index, draft.all)) {
            draft.proxy.downstream.push_back(*index);
        }
    }
    std::vector<std::size_t> members = draft.proxy.downstream;
    members.push_back(draft.proxy.upstream);
    bool fits = true;
    for (const std::size_t from : members) {
        for (const std::size_t to : members) {
            fits &= add_egress(from, to, draft.all);
        }
    }
    if (!fits) {
        refuse_egress(value);
    }
}

void read_max_groups(const Value& value, GroupProxyDraft& draft) {
    assign(draft.proxy.options.max_groups, read_number(value, 1, max_listened_groups));
}

void read_always_forward(const Value& value, GroupProxyDraft& draft) {
    assign(draft.proxy.options.always_forwards, read_boolean(value));
}

/// A query carries the interval in seconds, and the others in tenths.
template <Duration QueryTiming::* field>
Key<GroupProxyDraft, MulticastProxy> timing_key(std::string_view name) {
    const auto read = [](const Value& value, GroupProxyDraft& draft) {
        constexpr Duration least = field == &QueryTiming::interval ? 1000ms : 100ms;
        constexpr Duration most = field == &QueryTiming::interval ? 3600s : 60s;
        if (const auto time = read_duration(value); time && (*time < least || *time > most)) {
            value.expected(fmt::format("a duration from {} to {}", format_duration(least), format_duration(most)));
        } else {
            assign(draft.proxy.options.timing.*field, time);
        }
    };
    return {name, read,
            [](Printer& out, const MulticastProxy& proxy) { out.put(format_duration(proxy.options.timing.*field)); }};
}

const Keys<GroupProxyDraft, MulticastProxy> proxy_keys{{
    {"upstream", read_upstream,
     [](Printer& out, const MulticastProxy& proxy) { print_interface(out, proxy.upstream); }},
    {"downstream", read_downstream,
     [](Printer& out, const MulticastProxy& proxy) { print_interface_list(out, proxy.downstream); }},
    {"max-groups", read_max_groups,
     [](Printer& out, const MulticastProxy& proxy) { out.put(proxy.options.max_groups); }},
    timing_key<&QueryTiming::interval>("query-interval"),
    timing_key<&QueryTiming::response_time>("query-response-time"),
    timing_key<&QueryTiming::last_member_interval>("last-member-interval"),
    {"always-forward", read_always_forward,
     [](Printer& out, const MulticastProxy& proxy) { out.put_boolean(proxy.options.always_forwards); }},
}};

void read_proxies(const Value& value, ForwardingDraft& all) {
    for (const Value& item : value.items(max_multicast_proxies)) {
        GroupProxyDraft draft{all};
        const Section section = proxy_keys.read(item, draft);
        section.require(item, "upstream", "name the interface towards the senders");
        section.require(item, "downstream", "name the interfaces where the listeners are");
        const QueryTiming& timing = draft.proxy.options.timing;
        if (section.is_sound({"query-interval", "query-response-time"}) && timing.response_time >= timing.interval) {
            item.error("'query-response-time' ({}) must be shorter than 'query-interval' ({})",
                       format_duration(timing.response_time), format_duration(timing.interval));
        }
        all.forwarding.proxies.push_back(draft.proxy);
    }
}

const Keys<ForwardingDraft, MulticastForwarding> forwarding_keys{{
    {"routes", read_multicast_routes,
     [](Printer& out, const MulticastForwarding& forwarding) {
         out.list(forwarding.routes, [&](const MulticastRoute& route) { group_route_keys.print(out, route); });
     }},
    {"proxies", read_proxies,
     [](Printer& out, const MulticastForwarding& forwarding) {
         out.list(forwarding.proxies, [&](const MulticastProxy& proxy) { proxy_keys.print(out, proxy); });
     }},
}};

}  // namespace

// It needs the interfaces' `forward-to`, which are themselves read last.
void read_multicast_forwarding(const Value& value, Draft& draft) {
    draft.deferred.emplace_back([value, &draft] {
        ForwardingDraft all{draft};
        forwarding_keys.read(value, all);
        draft.config.multicast_forwarding = std::make_shared<const MulticastForwarding>(std::move(all.forwarding));
    });
}

void print_multicast_forwarding(Printer& out, const Config& config) {
    if (config.multicast_forwarding) {
        forwarding_keys.print(out, *config.multicast_forwarding);
    }
}

}  // namespace isthmus::config
