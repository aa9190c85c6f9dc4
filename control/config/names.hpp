// The declared names of one kind of thing, each standing for a position in its list.
#pragma once

#include <unordered_map>

#include "control/config/value.hpp"

namespace isthmus::config {

/// Holds views, so it lives no longer than the document.
class Names {
public:
    Names(std::string_view kind, std::size_t limit) : kind_{kind}, limit_{limit} {}

    /// For a name that exists without being declared. The file may declare it all the same.
    void predeclare(std::string_view name) { add(name); }
    /// Declares a map's keys, and gives the entries that are within the limit.
    std::vector<Value> declare(const Value& map);
    /// Some declarations could not be read, so a name that is not found is no longer an error of its own.
    void mark_incomplete() { is_complete_ = false; }
    bool is_complete() const { return is_complete_; }

    /// Reports a dangling name.
    std::optional<std::size_t> resolve(const Value& reference) const;

private:
    void add(std::string_view name);

    std::string_view kind_;
    std::size_t limit_;
    std::vector<std::string_view> names_;
    std::unordered_map<std::string_view, std::size_t> positions_;
    bool is_complete_ = true;
};

}  // namespace isthmus::config
