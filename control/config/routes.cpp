// The `routes` section.
#include <algorithm>
#include <tuple>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

struct Via {
    Value place;
    IpAddress address;
};

struct RouteDraft {
    Draft& root;
    std::optional<Prefix> to;
    bool is_default = false;
    std::vector<Via> vias;
    InterfaceDraft* interface = nullptr;
    std::optional<std::size_t> vrf;
    std::uint32_t metric = 0;
};

/// What no two routes may share, and where the route stands.
struct Identity {
    Prefix to;
    std::uint32_t vrf = 0;
    std::uint32_t metric = 0;
    Position position;

    auto key() const { return std::tie(vrf, to, metric); }
    /// In three numbers, which are far quicker to compare than the fields.
    auto key_then_position() const {
        return std::tuple{to_number(to.address.bytes),
                          std::uint64_t{vrf} << 40 | std::uint64_t{to.length} << 32 | metric,
                          std::uint64_t{position.line} << 32 | position.column};
    }
};

void read_to(const Value& value, RouteDraft& draft) {
    draft.is_default = lower_case(value.text()) == "default";
    if (!draft.is_default) {
        draft.to = read_network(value);
    }
    if (draft.to && draft.to->address.is_multicast()) {
        draft.to = value.error("{} is multicast, and routes carry unicast only", to_string(*draft.to));
    }
}

void read_via(const Value& value, RouteDraft& draft) {
    for (const Value& item : value.items(max_next_hops)) {
        const auto address = read_address(item);
        if (!address) {
            continue;
        }
        if (draft.is_default && !draft.to) {
            draft.to = Prefix{IpAddress::unspecified(address->family()), 0};
        }
        if (draft.to && draft.to->address.family() != address->family()) {
            item.error("next hop {} is not of the same IP version as {}", to_string(*address), to_string(*draft.to));
        } else if (std::ranges::count(draft.vias, *address, &Via::address) > 0) {
            item.error("next hop {} is listed twice", to_string(*address));
        } else {
            draft.vias.push_back({item, *address});
        }
    }
}

void print_via(Printer& out, const Route& route) {
    if (route.next_hops.front().via) {
        out.list(route.next_hops, [&](const NextHop& hop) { out.put(hop.via); });
    }
}

void read_interface(const Value& value, RouteDraft& draft) {
    if (const auto index = draft.root.interface_names.resolve(value)) {
        draft.interface = &draft.root.interfaces[*index];
    }
}

/// Next hops on different interfaces were found by their subnets, and will be again.
void print_interface(Printer& out, const Route& route) {
    const std::size_t first = route.next_hops.front().interface;
    if (std::ranges::all_of(route.next_hops, [&](const NextHop& hop) { return hop.interface == first; })) {
        out.put(out.config().interfaces[first].name);
    }
}

void read_vrf(const Value& value, RouteDraft& draft) {
    draft.vrf = draft.root.vrf_names.resolve(value);
    const InterfaceDraft* const named = draft.interface;
    if (draft.vrf && named != nullptr && named->is_vrf_known && named->interface.vrf != *draft.vrf) {
        draft.vrf = value.error("interface {} is in VRF {}, and a route cannot leave its VRF",
                                quote(named->interface.name), quote(draft.root.config.vrfs[named->interface.vrf].name));
    }
}

const Keys<RouteDraft, Route> route_keys{{
    {"to", read_to, [](Printer& out, const Route& route) { out.put(route.to); }},
    {"via", read_via, print_via},
    {"interface", read_interface, print_interface},
    {"vrf", read_vrf, [](Printer& out, const Route& route) { out.put(out.config().vrfs[route.vrf].name); }},
    {"metric", [](const Value& value, RouteDraft& draft) { assign(draft.metric, read_number(value, 0, 0xffffffff)); },
     [](Printer& out, const Route& route) { out.put(route.metric); }},
}};

const InterfaceDraft* find_interface(const Via& via, std::size_t vrf, const Draft& root) {
    if (via.address.is_link_local()) {
        via.place.error("next hop {} is link-local, so the route needs an 'interface'", to_string(via.address));
        return nullptr;
    }
    if (const auto index = root.vrfs[vrf].subnets.find(via.address)) {
        if (is_in_shared_subnet(via.address, root.interfaces[*index])) {
            via.place.error(
                "next hop {} is in a subnet that several interfaces share, so the route needs an 'interface'",
                to_string(via.address));
            return nullptr;
        }
        return &root.interfaces[*index];
    }
    if (root.interface_names.is_complete() && !root.subnets_of_unknown_vrf.find(via.address)) {
        via.place.error(
            "next hop {} is in no subnet of VRF {}; give an interface an address there, or name the "
            "route's 'vrf' or 'interface'",
            to_string(via.address), quote(root.config.vrfs[vrf].name));
    }
    return nullptr;
}

void warn_if_off_link(const Via& via, const InterfaceDraft& draft) {
    if (draft.is_on_link(via.address)) {
        return;
    }
    // A later route may yet put it there.
    draft.root.deferred.emplace_back([via, &draft] {
        if (!draft.is_on_link(via.address)) {
            via.place.warning("next hop {} is in no subnet of interface {}, and is taken to be on its link",
                              to_string(via.address), quote(draft.interface.name));
        }
    });
}

std::vector<NextHop> resolve_vias(const RouteDraft& draft, std::size_t vrf) {
    std::vector<NextHop> hops;
    for (const Via& via : draft.vias) {
        const InterfaceDraft* egress = draft.interface;
        if (egress == nullptr) {
            egress = find_interface(via, vrf, draft.root);
        }
        if (egress != nullptr && check_remote(via.place, via.address, *egress)) {
            warn_if_off_link(via, *egress);
            hops.push_back({egress->index, via.address});
        }
    }
    return hops;
}

std::vector<NextHop> resolve_on_link(const Value& value, const RouteDraft& draft) {
    if (draft.interface == nullptr) {
        value.error("a route needs 'via' or 'interface'");
    } else if (draft.is_default) {
        value.error("'default' takes its IP version from 'via'; without one, write 0.0.0.0/0 or ::/0");
    } else if (draft.to) {
        check_family(value, draft.to->address, *draft.interface);
        draft.interface->on_link.insert(*draft.to, draft.interface->index);
        return {{.interface = draft.interface->index}};
    }
    return {};
}

void read_route(const Value& value, Draft& root, std::vector<Identity>& identities) {
    RouteDraft draft{.root = root};
    const Section section = route_keys.read(value, draft);
    section.require(value, "to", "give a prefix or 'default'");

    const bool is_placed =
        draft.interface != nullptr ? draft.interface->is_vrf_known : section.find("interface") == nullptr;
    if (!is_placed || !section.is_sound({"vrf"}) || (section.find("vrf") != nullptr && !draft.vrf)) {
        return;
    }
    Route route{.vrf = draft.interface != nullptr ? draft.interface->interface.vrf : draft.vrf.value_or(0),
                .metric = draft.metric};
    if (!draft.vias.empty()) {
        route.next_hops = resolve_vias(draft, route.vrf);
    } else if (section.is_sound({"via"})) {
        route.next_hops = resolve_on_link(value, draft);
    }
    if (draft.to && section.is_sound({"to", "metric"})) {
        route.to = *draft.to;
        identities.push_back({route.to, static_cast<std::uint32_t>(route.vrf), route.metric, value.position()});
        root.config.routes.push_back(std::move(route));
    }
}

void report_duplicates(std::vector<Identity>& identities, Report& report) {
    std::ranges::sort(identities, {}, &Identity::key_then_position);
    const Identity* first = nullptr;
    for (const Identity& route : identities) {
        if (first == nullptr || first->key() != route.key()) {
            first = &route;
        } else {
            report.error(route.position,
                         "duplicate route to {} with metric {}; the first is on line {}. List equal-cost next hops in "
                         "one 'via', or give a backup another 'metric'",
                         to_string(route.to), route.metric, first->position.line);
        }
    }
}

}  // namespace

void read_routes(const Value& value, Draft& draft) {
    const std::vector<Value> items = value.items();
    std::vector<Identity> identities;
    identities.reserve(items.size());
    draft.config.routes.reserve(items.size());
    for (const Value& item : items) {
        read_route(item, draft, identities);
    }
    report_duplicates(identities, value.report());
}

void print_routes(Printer& out, const Config& config) {
    out.list(config.routes, [&](const Route& route) { route_keys.print(out, route); });
}

}  // namespace isthmus::config
