#include "control/reload/restarts.hpp"

#include <algorithm>

#include "control/error_at.hpp"
#include "control/reload/aspects.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

using config::Config;

std::vector<std::string_view> fixed_keys(const Config& running, const Config& next) {
    return differing_keys<Config>(running, next,
                                  {{"name", differ_in<&Config::name>},
                                   {"cpus", differ_in<&Config::cpus>},
                                   {"idle", differ_in<&Config::idle>},
                                   {"hugepages", differ_in<&Config::hugepages>},
                                   {"eal", differ_in<&Config::eal>}});
}

// An adapter's MTU is not the file's to say.
std::vector<std::string_view> fixed_keys(const config::Port& running, const config::Port& next) {
    using Port = config::Port;
    return differing_keys<Port>(
        running, next,
        {{"type", differ_in<&Port::type>},
         {"device", [](const Port& a, const Port& b) { return a.device_text() != b.device_text(); }},
         {"mac", differ_in<&Port::mac>},
         {"mtu", [](const Port& a, const Port& b) { return a.type != config::PortType::verbs && a.mtu != b.mtu; }},
         {"workers", differ_in<&Port::workers>},
         {"queues", differ_in<&Port::queues>},
         {"faults", differ_in<&Port::faults>},
         {"rping-server", differ_in<&Port::rping_server>},
         {"spare-interfaces", differ_in<&Port::spare_interfaces>}});
}

std::vector<std::string> port_changes(const config::Port& running, const PortRoom& room, const Config& next,
                                      const config::Port& port) {
    std::vector<std::string> changes;
    for (const std::string_view key : fixed_keys(running, port)) {
        changes.push_back(fmt::format("changing `{}`", key));
    }
    if (changes.empty() && port.link_layer != running.link_layer) {
        changes.emplace_back("the adapter's new link layer");
    }
    const PortRoom needed = room_needed(next, port);
    if (needed.interfaces > room.interfaces) {
        changes.push_back(fmt::format("having {} interfaces, as it was opened for {} (see `spare-interfaces`),",
                                      needed.interfaces, room.interfaces));
    }
    if (needed.reliable_pairs > room.reliable_pairs) {
        changes.push_back(room.reliable_pairs == 0
                              ? "its first interface in connected mode"
                              : fmt::format("raising the sum of `max-connections` beyond {}", room.reliable_pairs));
    }
    return changes;
}

void order_ports(Config& next, const Config& running) {
    const auto place_of = [&](const config::Port& port) -> std::size_t {
        return std::ranges::find(running.ports, port.name, &config::Port::name) - running.ports.begin();
    };
    for (config::Interface& interface : next.interfaces) {
        interface.port = place_of(next.ports[interface.port]);
    }
    std::ranges::sort(next.ports, {}, place_of);
}

}  // namespace

std::vector<std::string> fit_to_running(Config& next, const Config& running, const std::vector<PortRoom>& rooms) {
    std::vector<std::string> reasons;
    for (const std::string_view key : fixed_keys(running, next)) {
        reasons.push_back(fmt::format("{}: changing `{}` needs a restart", next.file, key));
    }
    for (const config::Port& port : running.ports) {
        if (std::ranges::count(next.ports, port.name, &config::Port::name) == 0) {
            reasons.push_back(fmt::format("{}: port {}: removing it needs a restart", next.file, port.name));
        }
    }
    for (const config::Port& port : next.ports) {
        const auto open = std::ranges::find(running.ports, port.name, &config::Port::name);
        for (const std::string& change : open == running.ports.end()
                                             ? std::vector<std::string>{"adding it"}
                                             : port_changes(*open, rooms[open - running.ports.begin()], next, port)) {
            reasons.push_back(
                error_at(next, port.position, "port " + port.name, {change + " needs a restart"}).message);
        }
    }
    if (reasons.empty()) {
        order_ports(next, running);
    }
    return reasons;
}

}  // namespace isthmus
