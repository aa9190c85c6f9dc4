#include <fmt/format.h>

#include "cli/answers.hpp"

namespace isthmus::cli {

Exit show(const std::string& topic, const std::string& instance, bool json) {
    return ask_and_print(instance, {{"show", topic}}, topic, json, [&](const Json& all) {
        Json rows = Json::array();
        std::ranges::copy_if(all, std::back_inserter(rows),
                             [&](const Json& row) { return topic != "drops" || row["packets"] != 0; });
        if (rows.empty()) {
            fmt::print("none\n");
        } else if (topic == "ports" || topic == "interfaces" || topic == "failover") {
            for (const Json& row : rows) {  // too wide for a table
                fmt::print("{}\n", row["name"].get<std::string>());
                print_fields(row, "    ");
            }
        } else {
            print_table(rows);
        }
    });
}

}  // namespace isthmus::cli
