#include <fmt/format.h>

#include "cli/answers.hpp"
#include "cli/doctor/report.hpp"
#include "cli/doctor/suggestion.hpp"
#include "cli/doctor/survey.hpp"
#include "cli/load_config.hpp"
#include "control/adapter_probe.hpp"
#include "lib/base/text.hpp"

namespace isthmus::cli {
namespace {

using checkup::Finding;
using checkup::Status;

void print_section(std::string_view title, const Json& rows) {
    fmt::print("{}{}\n", title, rows.empty() ? ": none" : "");
    if (!rows.empty()) {
        print_table(rows);
    }
    fmt::print("\n");
}

void print_nodes(Json nodes) {
    for (Json& node : nodes) {
        node = {{"node", node["node"]},
                {"cpus", checkup::to_ranges(node["cpus"])},
                {"free_hugepages", fmt::format("{} MiB", node["free_hugepage_bytes"].get<std::size_t>() >> 20)}};
    }
    print_section("NUMA nodes", nodes);
}

void print_pci_devices(Json devices) {
    std::string remedies;
    for (Json& device : devices) {
        if (const Json& remedy = device["remedy"]; !remedy.is_null()) {
            remedies += printable(fmt::format("To use {}: {}", device["address"].get<std::string>(),
                                              remedy.get<std::string>())) +
                        '\n';
        }
        device.erase("remedy");
    }
    print_section("PCI network devices", devices);
    fmt::print("{}{}", remedies, remedies.empty() ? "" : "\n");
}

/// Three tables, as one would be too wide for a terminal.
void print_rdma_ports(const Json& ports) {
    Json identities = Json::array();
    Json links = Json::array();
    Json gids = Json::array();
    for (const Json& port : ports) {
        const auto name = fmt::format("{}/{}", port["device"].get<std::string>(), port["port_number"].get<int>());
        const auto pick = [&](std::initializer_list<const char*> fields) {
            Json row{{"port", name}};
            for (const char* field : fields) {
                row[field] = port[field];
            }
            return row;
        };
        identities.push_back(pick({"guid", "driver", "numa_node", "link_layer"}));
        links.push_back(pick({"state", "lid", "manager_lid", "rate_gbps", "ib_mtu", "pkeys"}));
        for (const Json& gid : port["gids"]) {
            gids.emplace_back(pick({})).update(gid);
        }
    }
    print_section("RDMA ports", identities);
    if (!ports.empty()) {
        print_section("RDMA links", links);
        print_section("GIDs", gids);
    }
}

void print_findings(const std::vector<Finding>& findings) {
    fmt::print("Checks\n");
    for (const Finding& finding : findings) {
        fmt::print("{:<9}{:<15}{}: {}\n", to_string(finding.status), finding.check, printable(finding.subject),
                   printable(finding.message));
        if (!finding.remedy.empty()) {
            fmt::print("{:<24}remedy: {}\n", "", printable(finding.remedy));
        }
    }
    fmt::print("\nproblems: {}, warnings: {}\n", std::ranges::count(findings, Status::problem, &Finding::status),
               std::ranges::count(findings, Status::warning, &Finding::status));
}

}  // namespace

Exit doctor(const std::optional<std::string>& config_file, bool suggest, bool json) {
    const auto config = config_file ? load_config(*config_file, probe_adapter) : std::nullopt;
    if (config_file && !config) {
        return Exit::bad_input;
    }
    const checkup::Machine machine = checkup::survey_machine();
    if (suggest) {
        fmt::print("{}", checkup::suggest(machine));
        return flushed(Exit::good);
    }
    const checkup::Plan plan = config ? checkup::survey_plan(*config) : checkup::Plan{};
    const std::vector<Finding> findings = checkup::examine(machine, config ? &plan : nullptr);
    const Json report = checkup::report(machine, findings);
    if (json) {
        print_as_json("doctor", report);
    } else {
        print_nodes(report["numa_nodes"]);
        print_pci_devices(report["pci_devices"]);
        print_rdma_ports(report["rdma_ports"]);
        print_findings(findings);
    }
    return flushed(checkup::worst_of(findings) == Status::problem ? Exit::failed : Exit::good);
}

}  // namespace isthmus::cli
