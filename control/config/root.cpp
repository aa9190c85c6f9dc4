// The keys at the top of the file.
#include "control/config/bonds.hpp"
#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

void read_version(const Value& value, Draft& /*draft*/) {
    if (value.text() != "1" && value.text() != "1.0") {
        value.expected("1, the only version that this program supports");
    }
}

void read_hugepages(const Value& value, Draft& draft) {
    if (const auto wanted = as_boolean(value)) {
        draft.config.hugepages = *wanted ? Hugepages::on : Hugepages::off;
    } else if (lower_case(value.text()) != "auto") {
        value.expected("auto, true or false");
    }
}

void print_hugepages(Printer& out, const Config& config) {
    if (config.hugepages == Hugepages::automatic) {
        out.put("auto");
    } else {
        out.put_boolean(config.hugepages == Hugepages::on);
    }
}

void read_eal(const Value& value, Draft& draft) {
    for (const Value& item : value.items()) {
        assign(draft.config.eal.emplace_back(), read_text(item));
    }
}

void read_vrfs(const Value& value, Draft& draft) {
    for (const Value& entry : draft.vrf_names.declare(value)) {
        const bool is_default = entry.key().text() == draft.config.vrfs.front().name;
        if (!is_default) {
            draft.config.vrfs.push_back({.name = std::string{entry.key().text()}});
            draft.vrfs.emplace_back();
        }
        read_vrf_keys(entry, is_default ? 0 : draft.config.vrfs.size() - 1, draft);
    }
}

void print_vrfs(Printer& out, const Config& config) {
    out.by_name(config.vrfs, [&](const Vrf& vrf) { print_vrf_keys(out, vrf); });
}

const Keys<Draft, Config> root_keys{
    {
        {"version", read_version, [](Printer& out, const Config& /*config*/) { out.put(1); }},
        {"name", [](const Value& value, Draft& draft) { assign(draft.config.name, read_name(value)); },
         [](Printer& out, const Config& config) { out.put(config.name); }},
        {"cpus", read_cpus, print_cpus},
        {"idle",
         [](const Value& value, Draft& draft) { assign(draft.config.idle, read_choice(value, {"sleep", "poll"})); },
         [](Printer& out, const Config& config) { out.put(config.idle == Idle::sleep ? "sleep" : "poll"); }},
        {"hugepages", read_hugepages, print_hugepages},
        {"eal", read_eal, [](Printer& out, const Config& config) { out.list(config.eal); }},
        {"neighbor-cache", read_neighbor_cache, print_neighbor_cache},
        {"metrics", read_metrics, print_metrics},
        {"vrfs", read_vrfs, print_vrfs},
        {"ports", read_ports, print_ports},
        {"interfaces", read_interfaces, print_interfaces},
        {"routes", read_routes, print_routes},
        {"failover", read_failover, print_failover},
        {"multicast-forwarding", read_multicast_forwarding, print_multicast_forwarding},
    },
    {bond_refusal()}};

}  // namespace

Config read_root(const Value& value, const AdapterProbe& probe, const Cpus& defaults) {
    Draft draft;
    draft.probe = probe;
    draft.config.cpus = defaults;
    draft.config.vrfs = {{.name = "default"}};
    draft.vrf_names.predeclare("default");
    draft.vrfs.emplace_back();

    root_keys.read(value, draft).require(value, "version", "start the file with 'version: 1'");
    for (const auto& step : draft.deferred) {
        step();
    }
    check_adapter_links(draft);
    fit_neighbor_cache(value, draft);
    return std::move(draft.config);
}

void print_root(Printer& out, const Config& config) {
    root_keys.print(out, config);
}

}  // namespace isthmus::config
