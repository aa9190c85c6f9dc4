// Whether a port's workers and buffers are on its device's NUMA node.
#include "cli/doctor/checks.hpp"

namespace isthmus::checkup {
namespace {

void check_workers(Examination& exam, const config::Port& port, unsigned node) {
    std::vector<unsigned> far;
    for (const std::size_t worker : port.workers) {
        const unsigned cpu = exam.plan->config->cpus.workers[worker];
        if (exam.machine.node_of_cpu(cpu).value_or(node) != node) {
            far.push_back(cpu);
        }
    }
    const std::vector<unsigned>& near = exam.machine.nodes.at(node).cpus;
    if (far.empty()) {
        exam.add(Status::ok, "numa", subject_of(port), fmt::format("its device and workers are on node {}", node));
    } else if (!near.empty()) {
        exam.add(Status::warning, "numa", subject_of(port),
                 fmt::format("its device is on node {}, and its workers on CPU {} are not", node, to_ranges(far)),
                 fmt::format("choose `cpus.workers`, or the port's `workers`, from {}", to_ranges(near)));
    }
}

/// A pool goes elsewhere if its device's node has no room, but a driver may insist on that node for its own data.
void check_buffers(Examination& exam, const config::Port& port, unsigned node) {
    const std::size_t free = exam.machine.nodes.at(node).free_hugepage_bytes;
    // With none anywhere, the machine's own finding says it all.
    if (!exam.uses_hugepages() || exam.plan->is_running || free >= exam.plan->memory ||
        exam.machine.free_hugepage_bytes == 0) {
        return;
    }
    exam.add(free == 0 ? Status::problem : Status::warning, "hugepages", subject_of(port),
             fmt::format("its buffers belong on node {}, which has {} MiB free; the whole gateway needs {} MiB", node,
                         free >> 20, (exam.plan->memory >> 20) + 1),
             fmt::format("raise /sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages", node));
}

}  // namespace

void check_placement(Examination& exam) {
    for (const config::Port& port : exam.ports()) {
        const auto node = exam.node_of(port);
        if (exam.machine.nodes.size() > 1 && node && exam.machine.nodes.contains(*node)) {
            check_workers(exam, port, *node);
            check_buffers(exam, port, *node);
        }
    }
}

}  // namespace isthmus::checkup
