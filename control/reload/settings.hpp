// Lists the changes to a role's settings that stand in an interface.
#pragma once

#include "control/config/config.hpp"
#include "control/reload/report.hpp"

namespace isthmus {

template <class Settings>
bool are_same(const std::shared_ptr<const Settings>& first, const std::shared_ptr<const Settings>& second) {
    return first && second ? *first == *second : first == second;
}

/// An interface that is added or removed is listed as a whole, elsewhere.
template <class Settings>
void list_interface_changes(const config::Config& running, const config::Config& next, ReloadReport& report,
                            std::string_view key, std::shared_ptr<const Settings> config::Interface::* field) {
    std::map<std::string_view, const config::Interface*> before;
    for (const config::Interface& interface : running.interfaces) {
        before.emplace(interface.name, &interface);
    }
    for (const config::Interface& interface : next.interfaces) {
        if (const auto was = before.find(interface.name);
            was != before.end() && !are_same(was->second->*field, interface.*field)) {
            report.note("change", "interface", [&] { return interface.name + ": " + std::string{key}; });
        }
    }
}

}  // namespace isthmus
