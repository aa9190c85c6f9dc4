// Asks a running gateway, and prints its answers for people.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "lib/base/result.hpp"

namespace isthmus::cli {

using Json = nlohmann::ordered_json;

/// The answer's member `key`.
Result<Json> ask(const std::string& instance, const Json& request, const std::string& key);
/// Gives the answer's member `key` to `print`, or with `json` prints the answer as it is.
Exit ask_and_print(const std::string& instance, const Json& request, const std::string& key, bool json,
                   const std::function<void(const Json&)>& print);

/// One line: an object whose only member is `key`.
void print_as_json(std::string_view key, const Json& value);
void print_table(const Json& rows);
/// A line for each field that has a value, but for the name.
void print_fields(const Json& row, std::string_view indent);
/// Gives `status`, unless what was printed cannot be written.
Exit flushed(Exit status);

}  // namespace isthmus::cli
