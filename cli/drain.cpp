#include <fmt/format.h>

#include "cli/answers.hpp"

namespace isthmus::cli {

Exit drain(bool undo, const std::string& instance, bool json) {
    return ask_and_print(instance, {{"drain", undo ? "undo" : "start"}}, "drain", json, [&](const Json& groups) {
        for (const Json& group : groups) {
            const std::string name = group.value("name", "");
            if (undo) {
                fmt::print("{}: this gateway is in state {}\n", name, group.value("state", ""));
            } else {
                fmt::print("{}: {} is master\n", name, group.value("master", ""));
            }
        }
        fmt::print("{}\n", undo ? "not drained" : "drained: this gateway can be stopped");
    });
}

}  // namespace isthmus::cli
