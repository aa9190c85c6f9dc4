#include <fmt/format.h>

#include "cli/answers.hpp"
#include "lib/base/text.hpp"

namespace isthmus::cli {
namespace {

void print_changes(const Json& report) {
    for (const Json& warning : report.at("warnings")) {
        fmt::print(stderr, "warning: {}\n", printable(warning.get<std::string>()));
    }
    for (const Json& error : report.at("errors")) {
        fmt::print(stderr, "{}\n", printable(error.get<std::string>()));
    }
    for (const Json& change : report.at("changes")) {
        fmt::print("{} {} {}\n", change.value("action", ""), change.value("kind", ""),
                   printable(change.value("subject", "")));
    }
    const auto count = report.at("change_count").get<std::size_t>();
    if (!report.at("errors").empty()) {
        complain("nothing was changed", Exit::failed);
    } else if (count == 0) {
        fmt::print("no changes\n");
    } else if (count > report.at("changes").size()) {
        fmt::print("and {} more\n", count - report.at("changes").size());
    }
}

}  // namespace

Exit reload(bool dry_run, const std::string& instance, bool json) {
    const auto report = ask(instance, {{"reload", dry_run ? "plan" : "apply"}}, "reload");
    if (!report) {
        return complain(report.error().message, Exit::failed);
    }
    if (json) {
        print_as_json("reload", *report);
    } else {
        print_changes(*report);
    }
    if (report->at("outcome") == "invalid") {
        return Exit::bad_input;
    }
    return report->at("outcome") == "refused" ? Exit::failed : Exit::good;
}

}  // namespace isthmus::cli
