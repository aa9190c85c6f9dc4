#include "control/config/keys.hpp"

#include <algorithm>

namespace isthmus::config {

Section::Section(const Value& map, std::span<const std::string_view> names, std::span<const Refusal> refusals)
    : names_{names}, slots_(names.size()), is_map_{map.is_map_or_null()} {
    for (const Value& entry : map.entries()) {
        if (const std::size_t index = index_of(entry.key().text()); index < slots_.size()) {
            slots_[index].value = entry;
        } else {
            place_unknown(entry, refusals);
        }
    }
}

void Section::place_unknown(const Value& entry, std::span<const Refusal> refusals) {
    const Value key = entry.key();
    const std::string lowered = lower_case(key.text());
    for (const auto& [prefixes, reason] : refusals) {
        if (std::ranges::any_of(prefixes, [&](std::string_view prefix) { return lowered.starts_with(prefix); })) {
            key.error("{} is not possible: {}", quote(key.text()), reason);
            return;
        }
    }
    if (const auto meant = closest(key.text(), names_)) {
        key.error("unknown key {}; did you mean '{}'?", quote(key.text()), *meant);
        if (auto& value = slots_[index_of(*meant)].value; !value) {
            value = entry;
        }
    } else if (lowered.find('=') != std::string::npos) {
        key.error("unknown key {}; between braces, a value with a comma needs quotes", quote(key.text()));
    } else if (names_.empty()) {
        key.error("unknown key {}; no keys belong here", quote(key.text()));
    } else {
        key.error("unknown key {}; expected {}", quote(key.text()), alternatives(names_));
    }
}

std::size_t Section::index_of(std::string_view name) const {
    return std::ranges::find(names_, name) - names_.begin();
}

const Value* Section::find(std::string_view name) const {
    const auto& value = slots_.at(index_of(name)).value;
    return value ? &*value : nullptr;
}

void Section::require(const Value& place, std::string_view name, std::string_view remedy) const {
    if (is_map_ && find(name) == nullptr) {
        place.error("'{}' is missing; {}", name, remedy);
    }
}

bool Section::is_sound(std::initializer_list<std::string_view> names) const {
    return is_map_ &&
           std::ranges::none_of(names, [this](std::string_view name) { return slots_.at(index_of(name)).is_faulty; });
}

}  // namespace isthmus::config
