#include "control/access/access_lists.hpp"

#include "control/config/access.hpp"
#include "control/network.hpp"
#include "control/reload/settings.hpp"
#include "dataplane/access/guard.hpp"

namespace isthmus {
namespace {

/// Interfaces often have the same rules, which are then compiled once.
std::shared_ptr<const Classifier> find_compiled(const AccessLists::Guards& guards, const AccessList& list) {
    const auto same =
        std::ranges::find_if(guards, [&](const auto& each) { return each.second->list().rules == list.rules; });
    return same != guards.end() ? same->second->classifier() : nullptr;
}

std::shared_ptr<const Guard> find_guard(const AccessLists::Guards& guards, const std::string& interface) {
    const auto found = guards.find(interface);
    return found != guards.end() ? found->second : nullptr;
}

}  // namespace

std::size_t AccessLists::memory_for(const config::Config& config) {
    std::vector<const std::vector<AccessRule>*> counted;
    std::size_t memory = 0;
    for (const config::Interface& interface : config.interfaces) {
        const auto has_same_rules = [&](const auto* rules) { return *rules == interface.access->rules; };
        if (interface.access && std::ranges::none_of(counted, has_same_rules)) {
            counted.push_back(&interface.access->rules);
            memory += 2 * Classifier::memory_for(interface.access->rules);
        }
    }
    return memory;
}

Result<AccessLists::Guards> AccessLists::make_guards(const config::Config& config) const {
    Guards made;
    for (const config::Interface& interface : config.interfaces) {
        if (!interface.access) {
            continue;
        }
        const AccessList& list = *interface.access;
        if (auto running = find_guard(guards_, interface.name); running && running->list() == list) {
            made.emplace(interface.name, std::move(running));  // with its counters
            continue;
        }
        auto known = find_compiled(made, list);
        known = known ? known : find_compiled(guards_, list);
        const auto classifier = known ? known : Classifier::compile(list.rules);
        if (!classifier) {
            return tl::unexpected(
                error_at(config, interface.position, "interface " + interface.name, classifier.error()));
        }
        made.emplace(interface.name,
                     std::make_shared<Guard>(interface.access, *classifier, config.cpus.workers.size()));
    }
    return made;
}

std::shared_ptr<const Guard> AccessLists::prepared_for(const std::string& interface) const {
    return find_guard(next_.value().value(), interface);
}

void AccessLists::read_ahead(const config::Config& next) {
    next_.reset();
    next_ = make_guards(next);
}

Result<> AccessLists::prepare(const config::Config& next) {
    if (!next_) {
        read_ahead(next);  // at the start
    }
    return next_->map([](const Guards&) {});
}

void AccessLists::list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const {
    list_interface_changes(running, next, report, "access", &config::Interface::access);
}

void AccessLists::apply(const config::Config& /*config*/) {
    guards_ = *std::exchange(next_, std::nullopt).value();
    for (const Interface& interface : network_.interfaces()) {
        const auto guard = find_guard(guards_, interface.name);
        if (guard != interface.duties.guard) {
            network_.change_duties(interface.id, [&](Duties& duties) { duties.guard = guard; });
        }
    }
}

}  // namespace isthmus
