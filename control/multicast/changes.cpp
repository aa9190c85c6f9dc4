#include "control/multicast/changes.hpp"

#include "control/config/multicast_forwarding.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

/// A route or a proxy, with names for its interfaces, as their positions may differ between the two files.
struct Entry {
    std::set<std::string_view> egresses;
    config::MulticastProxy::Options options;

    bool operator==(const Entry&) const = default;
};
using Entries = std::map<std::pair<std::string_view, std::string>, Entry>;  // by kind and subject

Entries entries_of(const config::Config& config) {
    Entries entries;
    if (!config.multicast_forwarding) {
        return entries;
    }
    const auto names_of = [&](const std::vector<std::size_t>& positions) {
        std::set<std::string_view> names;
        for (const std::size_t position : positions) {
            names.insert(config.interfaces[position].name);
        }
        return names;
    };
    for (const config::MulticastRoute& route : config.multicast_forwarding->routes) {
        const std::string source = route.source ? " of " + to_string(*route.source) : "";
        const std::string subject =
            fmt::format("{}{} from {}", route.group, source, config.interfaces[route.from].name);
        entries[{"multicast-route", subject}] = {names_of(route.to)};
    }
    for (const config::MulticastProxy& proxy : config.multicast_forwarding->proxies) {
        entries[{"multicast-proxy", config.interfaces[proxy.upstream].name}] = {names_of(proxy.downstream),
                                                                                proxy.options};
    }
    return entries;
}

}  // namespace

void list_multicast_changes(const config::Config& running, const config::Config& next, ReloadReport& report) {
    const Entries before = entries_of(running);
    const Entries after = entries_of(next);
    const auto note = [&](std::string_view action, const Entries::key_type& key) {
        report.note(action, key.first, [&] { return key.second; });
    };
    for (const auto& [key, entry] : before) {
        if (!after.contains(key)) {
            note("remove", key);
        }
    }
    for (const auto& [key, entry] : after) {
        if (const auto was = before.find(key); was == before.end()) {
            note("add", key);
        } else if (was->second != entry) {
            note("change", key);
        }
    }
}

}  // namespace isthmus
