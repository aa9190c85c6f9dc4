#include "cli/answers.hpp"

#include <fmt/format.h>

#include "control/management/client.hpp"
#include "lib/base/text.hpp"

namespace isthmus::cli {
namespace {

using Cells = std::vector<std::string>;

std::string to_cell(const std::string& field, const Json& value) {
    if (value.is_string()) {
        return printable(value.get<std::string>());
    }
    if (value.is_boolean()) {
        return value.get<bool>() ? "yes" : "no";
    }
    if (value.is_number() && (field == "pkey" || field == "pkeys" || field == "qkey" || field.ends_with("qpn"))) {
        return fmt::format("0x{:04x}", value.get<std::uint32_t>());
    }
    if (value.is_number()) {
        return value.dump();
    }
    std::string text;
    for (const auto& [key, part] : value.items()) {
        if (!part.is_null()) {
            text += text.empty() ? "" : value.is_array() ? ", " : " " + key + " ";
            text += to_cell(value.is_array() ? field : key, part);
        }
    }
    return text.empty() ? "-" : text;
}

void print_columns(const std::vector<Cells>& lines, std::string_view indent) {
    std::vector<std::size_t> widths;
    for (const Cells& cells : lines) {
        widths.resize(cells.size());
        for (std::size_t column = 0; column + 1 < cells.size(); ++column) {
            widths[column] = std::max(widths[column], cells[column].size() + 2);
        }
    }
    for (const Cells& cells : lines) {
        fmt::print("{}", indent);
        for (std::size_t column = 0; column < cells.size(); ++column) {
            fmt::print("{}{}", cells[column],
                       std::string(std::max(widths[column], cells[column].size()) - cells[column].size(), ' '));
        }
        fmt::print("\n");
    }
}

}  // namespace

void print_as_json(std::string_view key, const Json& value) {
    fmt::print("{{\"{}\":{}}}\n", key, value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void print_table(const Json& rows) {
    std::vector<Cells> lines(1);
    for (const auto& [field, value] : rows.front().items()) {
        std::string& heading = lines[0].emplace_back(field);
        std::ranges::transform(heading, heading.begin(), [](char c) { return c == '_' ? ' ' : std::toupper(c); });
    }
    for (const Json& row : rows) {
        Cells& cells = lines.emplace_back();
        for (const auto& [field, value] : row.items()) {
            cells.push_back(to_cell(field, value));
        }
    }
    print_columns(lines, "");
}

void print_fields(const Json& row, std::string_view indent) {
    std::vector<Cells> lines;
    for (const auto& [field, value] : row.items()) {
        if (field != "name" && !value.empty()) {
            lines.push_back({field, to_cell(field, value)});
        }
    }
    print_columns(lines, indent);
}

Exit flushed(Exit status) {
    return std::fflush(stdout) == 0 ? status : complain("cannot write to standard output", Exit::failed);
}

Result<Json> ask(const std::string& instance, const Json& request, const std::string& key) {
    // A reload of a large file may wait for another, and goes on even if we give up. A drain waits for four
    // of VRRP's intervals.
    const std::chrono::seconds patience = key == "reload" || key == "drain" ? std::chrono::minutes{10} : usual_patience;
    const auto text = ask_gateway(instance, request.dump(-1, ' ', false, Json::error_handler_t::replace), patience);
    if (!text) {
        return failure_of(text);
    }
    Json answer = Json::parse(*text);
    if (!answer.contains(key)) {
        return tl::unexpected(Error{answer.value("error", "the answer makes no sense")});
    }
    return Result<Json>{tl::in_place, std::move(answer[key])};
}

Exit ask_and_print(const std::string& instance, const Json& request, const std::string& key, bool json,
                   const std::function<void(const Json&)>& print) {
    const auto answer = ask(instance, request, key);
    if (!answer) {
        return complain(answer.error().message, Exit::failed);
    }
    if (json) {
        print_as_json(key, *answer);
    } else {
        print(*answer);
    }
    return flushed(Exit::good);
}

}  // namespace isthmus::cli
