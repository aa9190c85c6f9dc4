// What a reload did, or would do, or why it did nothing. The words in it are promises.
#pragma once

#include <string>
#include <vector>

namespace isthmus {

struct ReloadReport {
    /// Of the changes, and of each kind of message.
    static constexpr std::size_t most_listed = 1000;

    enum class Outcome : std::uint8_t { applied, planned, invalid, refused };

    struct Change {
        std::string_view action;  // add, remove, change or replace
        std::string_view kind;
        std::string subject;
    };

    /// The subject is only put into words if it is listed.
    void note(std::string_view action, std::string_view kind, const auto& subject) {
        if (++change_count <= most_listed) {
            changes.push_back({action, kind, subject()});
        }
    }

    Outcome outcome = Outcome::refused;
    std::vector<Change> changes;
    std::size_t change_count = 0;  // with those that are not listed
    std::vector<std::string> errors;
    std::vector<std::string> warnings;
};

}  // namespace isthmus
