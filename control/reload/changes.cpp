#include "control/reload/changes.hpp"

#include <fmt/ranges.h>

#include "control/reload/aspects.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

template <class Item, class Key>
auto index_by(const std::vector<Item>& items, Key key) {
    std::map<std::remove_cvref_t<std::invoke_result_t<Key, const Item&>>, const Item*> index;
    for (const Item& item : items) {
        index.emplace(std::invoke(key, item), &item);
    }
    return index;
}

std::vector<std::string_view> link_keys(const Blueprint::Link& before, const Blueprint::Link& after) {
    using Drawn = Blueprint::Link;
    using config::Ipoib;
    if (before.port != after.port) {
        return {"port"};
    }
    std::vector keys = differing_keys<Drawn>(
        before, after,
        {{"vlan", differ_in<&Drawn::vlan>}, {"mtu", differ_in<&Drawn::mtu>}, {"gid", differ_in<&Drawn::entries>}});
    std::ranges::copy(differing_keys<Ipoib>(before.ipoib.value_or(Ipoib{}), after.ipoib.value_or(Ipoib{}),
                                            {{"pkey", differ_in<&Ipoib::pkey>},
                                             {"qpn", differ_in<&Ipoib::qpn>},
                                             {"mode", differ_in<&Ipoib::is_connected>},
                                             {"max-connections", differ_in<&Ipoib::connection_limit>},
                                             {"connection-idle-time", differ_in<&Ipoib::connection_idle_time>},
                                             {"qkey", differ_in<&Ipoib::qkey>},
                                             {"ib-mtu", differ_in<&Ipoib::ib_mtu>},
                                             {"traffic-class", differ_in<&Ipoib::traffic_class>},
                                             {"group-range", differ_in<&Ipoib::group_range>},
                                             {"peers", differ_in<&Ipoib::peers>},
                                             {"send-only-time", differ_in<&Ipoib::send_only_time>}}),
                      std::back_inserter(keys));
    return keys;
}

class Lister {
public:
    Lister(const config::Config& next, const Network& network, const Network::Plan& plan, ReloadReport& report)
        : next_(next), network_(network), plan_(plan), report_(report) {}

    void settings(const config::Config& running) {
        using config::Config;
        for (const std::string_view key : differing_keys<Config>(
                 running, next_,
                 {{"neighbor-cache", differ_in<&Config::neighbor_cache>}, {"metrics", differ_in<&Config::metrics>}})) {
            report_.note("change", "setting", [&] { return std::string{key}; });
        }
    }

    void vrfs(const config::Config& running) {
        compare("vrf", "", index_by(running.vrfs, &config::Vrf::name), index_by(next_.vrfs, &config::Vrf::name),
                [&](const std::string& name, const config::Vrf* before, const config::Vrf* after) {
                    if (before->kernel_table != after->kernel_table) {
                        report_.note("change", "vrf", [&] { return name + ": kernel-table"; });
                    }
                });
    }

    void entries(const config::Port& running, const config::Port& port) {
        using config::GidEntry;
        compare("gid", " on " + port.name, index_by(running.gids, &GidEntry::name),
                index_by(port.gids, &GidEntry::name),
                [&](const std::string& name, const GidEntry* before, const GidEntry* after) {
                    if (!before->is_same_entry(*after)) {
                        report_.note("replace", "gid", [&] { return name + " on " + port.name; });
                    }
                    neighbors(fmt::format(" on {}/{}", port.name, name), before->neighbors, after->neighbors);
                });
    }

    void interfaces() {
        using Drawn = Blueprint::Interface;
        const auto configured = [](const Blueprint& blueprint) {
            auto index = index_by(blueprint.interfaces, &Drawn::key);
            std::erase_if(index, [](const auto& each) { return each.second->is_underlay(); });
            return index;
        };
        compare(
            "interface", "", configured(network_.blueprint()), configured(plan_.blueprint),
            [&](const std::string& /*name*/, const Drawn* before, const Drawn* after) { interface(*before, *after); });
    }

    // The routes through a replaced interface are made anew, and look the same in the file.
    void routes() {
        const auto describe = [](const Prefix& to, const std::string& vrf, std::uint32_t metric, const auto& hops,
                                 const auto& name_of) {
            std::string text = to_string(to);
            for (const auto& hop : hops) {
                text += (hop.via ? " via " + to_string(*hop.via) : "") + " on " + name_of(hop.interface);
            }
            return text + (metric != 0 ? fmt::format(" metric {}", metric) : "") +
                   (vrf != "default" ? " in VRF " + vrf : "");
        };
        const Blueprint& blueprint = plan_.blueprint;
        for (const auto& removed : plan_.routes.removed()) {
            const Routes::Key& key = removed->first;
            const Routes::Route& route = removed->second;
            if (route.type == RouteType::configured && network_.vrfs().contains(key.vrf)) {
                report_.note("remove", "route", [&] {
                    return describe(key.to, network_.vrfs().at(key.vrf), route.metric, route.hops->hops,
                                    [&](InterfaceId id) { return network_.interfaces()[id].name; });
                });
            }
        }
        for (const std::size_t position : plan_.routes.added()) {
            const Blueprint::Route& route = blueprint.routes[position];
            if (route.type == RouteType::configured && !blueprint.vrfs[route.vrf].is_underlay) {
                report_.note("add", "route", [&] {
                    return describe(route.to, blueprint.vrfs[route.vrf].name, route.metric, route.next_hops,
                                    [&](std::size_t interface) { return blueprint.interfaces[interface].name; });
                });
            }
        }
    }

private:
    template <class Set>
    void compare(std::string_view kind, const std::string& place, const Set& before, const Set& after) {
        const auto note_missing = [&](std::string_view action, const Set& from, const Set& in) {
            for (const auto& item : from) {
                if (const auto& key = key_of(item); !in.contains(key)) {
                    report_.note(action, kind, [&] { return fmt::format("{}{}", key, place); });
                }
            }
        };
        note_missing("remove", before, after);
        note_missing("add", after, before);
    }

    template <class Map>
    void compare(std::string_view kind, const std::string& place, const Map& before, const Map& after,
                 const auto& on_both) {
        compare(kind, place, before, after);
        for (const auto& [key, value] : after) {
            if (const auto known = before.find(key); known != before.end()) {
                on_both(key, known->second, value);
            }
        }
    }

    template <class Item>
    static const auto& key_of(const Item& item) {
        if constexpr (requires { item.first; }) {
            return item.first;
        } else {
            return item;
        }
    }

    template <class Map>
    void neighbors(const std::string& place, const Map& before, const Map& after) {
        compare("neighbor", place, before, after, [&](const IpAddress& address, const auto& was, const auto& is) {
            if (was != is) {
                report_.note("change", "neighbor", [&] { return to_string(address) + place; });
            }
        });
    }

    void interface(const Blueprint::Interface& before, const Blueprint::Interface& after) {
        using Drawn = Blueprint::Interface;
        const auto note_keys = [&](std::string_view action, const std::vector<std::string_view>& keys) {
            report_.note(action, "interface", [&] { return fmt::format("{}: {}", after.name, fmt::join(keys, ", ")); });
        };
        if (before.link != after.link) {
            note_keys("replace", link_keys(before.link, after.link));
        }
        std::vector keys = differing_keys<Drawn>(before, after,
                                                 {{"vrf", differ_in<&Drawn::vrf>},
                                                  {"forward-to", differ_in<&Drawn::forward_to>},
                                                  {"host-interface", differ_in<&Drawn::host_interface>}});
        // The first address that suits is the source of our own packets, so their order counts.
        const std::set had(before.addresses.begin(), before.addresses.end());
        const std::set has(after.addresses.begin(), after.addresses.end());
        if (had == has && before.addresses != after.addresses) {
            keys.emplace_back("addresses");
        }
        if (!keys.empty()) {
            note_keys("change", keys);
        }
        const std::string place = " on " + after.name;
        compare("address", place, had, has);
        neighbors(place, before.neighbors, after.neighbors);
        compare("subscription", place, before.multicast, after.multicast);
    }

    const config::Config& next_;
    const Network& network_;
    const Network::Plan& plan_;
    ReloadReport& report_;
};

}  // namespace

void list_changes(const config::Config& running, const config::Config& next, const Network& network,
                  const Network::Plan& plan, ReloadReport& report) {
    Lister lister{next, network, plan, report};
    lister.settings(running);
    lister.vrfs(running);
    for (std::size_t port = 0; port < running.ports.size(); ++port) {
        lister.entries(running.ports[port], next.ports[port]);
    }
    lister.interfaces();
    network.roles().list_changes(running, next, report);
    lister.routes();
}

}  // namespace isthmus
