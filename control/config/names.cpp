#include "control/config/names.hpp"

#include "control/config/scalars.hpp"

namespace isthmus::config {
namespace {

constexpr std::size_t most_names_listed = 8;
constexpr std::size_t most_errors_with_guess = 500;  // a guess compares with every name

}  // namespace

void Names::add(std::string_view name) {
    if (positions_.try_emplace(name, names_.size()).second) {
        names_.push_back(name);
    }
}

std::vector<Value> Names::declare(const Value& map) {
    if (!map.is_map_or_null()) {
        mark_incomplete();
    }
    std::vector<Value> declared;
    for (const Value& entry : map.entries()) {
        const Value name = entry.key();
        if (names_.size() == limit_ && !positions_.contains(name.text())) {
            name.error("{} is one {} too many; the limit is {}", quote(name.text()), kind_, limit_);
            mark_incomplete();
            break;
        }
        read_name(name);  // a bad name is declared even so, lest each use of it be another error
        add(name.text());
        declared.push_back(entry);
    }
    return declared;
}

std::optional<std::size_t> Names::resolve(const Value& reference) const {
    if (!reference.is_scalar()) {
        return reference.expected("a name");
    }
    if (const auto found = positions_.find(reference.text()); found != positions_.end()) {
        return found->second;
    }
    if (!is_complete_) {
        return std::nullopt;
    }
    std::string remedy = "declare it first";
    const bool may_guess = reference.report().error_count() < most_errors_with_guess;
    if (const auto meant = may_guess ? closest(reference.text(), names_) : std::nullopt) {
        remedy = fmt::format("did you mean {}?", quote(*meant));
    } else if (!names_.empty() && names_.size() <= most_names_listed) {
        remedy = fmt::format("declare it, or use {}", alternatives(names_));
    }
    return reference.error("there is no {} named {}; {}", kind_, quote(reference.text()), remedy);
}

}  // namespace isthmus::config
