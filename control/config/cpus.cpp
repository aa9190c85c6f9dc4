// The `cpus` section. Whether a CPU exists is for start-up to say: the file may be checked on another machine.
#include <sched.h>

#include <algorithm>

#include "control/config/load.hpp"
#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

constexpr unsigned last_cpu = 1023;

void read_workers(const Value& value, Cpus& cpus) {
    const std::vector<Value> items = value.items(max_workers);
    if (items.empty()) {
        value.error("at least one worker is needed");
    }
    cpus.workers.clear();
    for (const Value& item : items) {
        if (const auto cpu = read_cpu(item)) {
            if (std::ranges::count(cpus.workers, *cpu) == 1) {
                item.warning("several workers share CPU {} and will take turns; give each its own for speed", *cpu);
            }
            cpus.workers.push_back(*cpu);
        }
    }
}

const Keys<Cpus, Cpus> cpu_keys{{
    {"control", [](const Value& value, Cpus& cpus) { assign(cpus.control, read_cpu(value)); },
     [](Printer& out, const Cpus& cpus) { out.put(cpus.control); }},
    {"workers", read_workers, [](Printer& out, const Cpus& cpus) { out.list(cpus.workers); }},
}};

}  // namespace

Cpus default_cpus() {
    std::vector<unsigned> allowed;
    if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0) {
        for (unsigned cpu = 0; cpu <= last_cpu && allowed.size() < 2; ++cpu) {
            if (CPU_ISSET(cpu, &mask)) {
                allowed.push_back(cpu);
            }
        }
    }
    if (allowed.empty()) {
        allowed = {0};
    }
    return {.control = allowed.front(), .workers = {allowed.back()}};
}

std::optional<unsigned> read_cpu(const Value& value) {
    return read_number(value, 0, last_cpu);
}

void read_cpus(const Value& value, Draft& draft) {
    Cpus& cpus = draft.config.cpus;
    cpus.position = value.key().position();
    const Section section = cpu_keys.read(value, cpus);
    draft.are_workers_known = section.is_sound({"workers"});
    if (section.is_sound({"control", "workers"}) && std::ranges::count(cpus.workers, cpus.control) > 0) {
        value.key().warning("a worker shares CPU {} with the control thread; give it its own for speed", cpus.control);
    }
}

void print_cpus(Printer& out, const Config& config) {
    cpu_keys.print(out, config.cpus);
}

}  // namespace isthmus::config
