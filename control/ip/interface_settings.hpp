#pragma once

#include "control/config/config.hpp"
#include "control/ip/interface.hpp"

namespace isthmus {

/// A role's settings by the ids of the interfaces that have any, once the interfaces are those of `config`.
template <class Settings>
auto settings_by_id(const config::Config& config, const Interfaces& interfaces,
                    std::shared_ptr<const Settings> config::Interface::* field) {
    std::map<std::string_view, std::shared_ptr<const Settings>> by_name;
    for (const config::Interface& configured : config.interfaces) {
        if (configured.*field) {
            by_name.emplace(configured.name, configured.*field);
        }
    }
    std::map<InterfaceId, std::shared_ptr<const Settings>> by_id;
    for (const Interface& interface : interfaces) {
        if (const auto found = by_name.find(interface.name); found != by_name.end()) {
            by_id.emplace(interface.id, found->second);
        }
    }
    return by_id;
}

}  // namespace isthmus
