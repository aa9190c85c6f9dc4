#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "dataplane/ethernet/driver.hpp"

namespace isthmus::checkup {
namespace {

/// The gateway's errors read "FILE:LINE:COLUMN: subject: cause", and a file's name may hold anything.
void add_refusal(Examination& exam, const std::string& text) {
    const std::size_t end_of_place = text.find(": ", exam.plan->config->file.size());
    exam.add(Status::problem, "configuration", text.substr(0, end_of_place), Error{text.substr(end_of_place + 2)},
             "name a device that this machine has, or attach the missing one and load its driver");
}

void check_tun(Examination& exam, const std::string& subject) {
    if (!exam.machine.privileges.open_files.contains("/dev/net/tun")) {
        exam.add(Status::problem, "permissions", subject, "this user cannot open /dev/net/tun",
                 "run `modprobe tun` and check the file's mode; in a container, pass it in");
    }
}

void check_host_interface(Examination& exam, const config::Interface& interface) {
    const std::string subject = "interface " + interface.name;
    check_tun(exam, subject);
    if (!exam.machine.privileges.net_admin) {
        exam.add(Status::problem, "permissions", subject, "its host interface needs CAP_NET_ADMIN",
                 "run as root, or grant that capability");
    }
}

void check_plan(Examination& exam) {
    const Plan& plan = *exam.plan;
    for (const Error& refusal : plan.refusals) {
        add_refusal(exam, refusal.message);
    }
    if (plan.refusals.empty()) {
        exam.add(Status::ok, "configuration", plan.config->file, "its CPUs and ports pass the checks of start-up");
    }
    const std::string instance = "instance " + plan.config->name;
    if (plan.runtime_directory) {
        exam.add(Status::ok, "instance", instance, plan.is_running ? "it is running" : "its name is free");
    } else {
        exam.add(Status::problem, "instance", instance, plan.runtime_directory.error(),
                 "choose a shorter `name` or XDG_RUNTIME_DIR");
    }
    for (const config::Port& port : exam.ports()) {
        if (Driver{port.device}.is_tap()) {
            check_tun(exam, subject_of(port));
        }
    }
    for (const config::Interface& interface : plan.config->interfaces) {
        if (!interface.host_interface.empty()) {
            check_host_interface(exam, interface);
        }
    }
}

}  // namespace

std::span<const config::Port> Examination::ports() const {
    return plan != nullptr ? plan->config->ports : std::span<const config::Port>{};
}

const RdmaPort* Examination::adapter_of(const config::Port& port) const {
    return port.type == config::PortType::verbs ? machine.find_rdma_port(port.adapter) : nullptr;
}

const PciDevice* Examination::pci_device_of(const config::Port& port) const {
    return machine.find_pci_device(port.device);
}

std::optional<unsigned> Examination::node_of(const config::Port& port) const {
    if (const RdmaPort* adapter = adapter_of(port)) {
        return adapter->numa_node;
    }
    const PciDevice* device = pci_device_of(port);
    return device != nullptr ? device->numa_node : std::nullopt;
}

bool Examination::uses_hugepages() const {
    const config::Hugepages wish = plan->config->hugepages;
    return wish == config::Hugepages::automatic ? machine.free_hugepage_bytes >= plan->memory
                                                : wish == config::Hugepages::on;
}

void Examination::add(Status status, std::string check, std::string subject, std::string message, std::string remedy) {
    findings.push_back({status, std::move(check), std::move(subject), std::move(message), std::move(remedy)});
}

void Examination::add(Status status, std::string check, std::string subject, const Error& error,
                      std::string otherwise) {
    auto [cause, remedy] = split(error);
    add(status, std::move(check), std::move(subject), std::move(cause),
        remedy.empty() ? std::move(otherwise) : std::move(remedy));
}

std::pair<std::string, std::string> split(const Error& error) {
    const std::size_t joint = error.message.find("; ");
    const std::string rest = joint == std::string::npos ? "" : error.message.substr(joint + 2);
    // Some go on to say what there is instead, which is no remedy.
    if (rest.starts_with("it has ") || rest.starts_with("this machine has ") ||
        rest.find(" has 0x") != std::string::npos) {
        return {error.message, ""};
    }
    return {error.message.substr(0, joint), rest};
}

std::string to_string(Status status) {
    constexpr std::array names{"ok", "warning", "problem"};
    return names.at(static_cast<std::size_t>(status));
}

Status worst_of(const std::vector<Finding>& findings) {
    return findings.empty() ? Status::ok : std::ranges::max(findings, {}, &Finding::status).status;
}

std::vector<Finding> examine(const Machine& machine, const Plan* plan) {
    Examination exam{machine, plan};
    if (plan != nullptr) {
        check_plan(exam);
    }
    check_adapters(exam);
    check_pci_ports(exam);
    check_hugepages(exam);
    check_locked_memory(exam);
    check_placement(exam);
    return std::move(exam.findings);
}

}  // namespace isthmus::checkup
