#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

#include "control/config/load.hpp"

namespace isthmus::config {

/// Each as "LINE:COLUMN: cause".
inline std::vector<std::string> lines(const std::vector<Diagnostic>& diagnostics) {
    std::vector<std::string> result;
    result.reserve(diagnostics.size());
    for (const auto& [position, message] : diagnostics) {
        result.push_back(fmt::format("{}:{}: {}", position.line, position.column, message));
    }
    return result;
}

inline std::string printed(const Config& config) {
    std::ostringstream out;
    print_json(out, config);
    return out.str();
}

/// Fails the test unless the text has no error and survives being printed and loaded again.
inline Config good(std::string_view text, const AdapterProbe& probe = {}) {
    const Loaded loaded = load_text(text, "test.yaml", probe);
    EXPECT_THAT(lines(loaded.errors), testing::IsEmpty()) << text;
    if (loaded.config) {
        const Loaded again = load_text(printed(*loaded.config), "printed.json", probe);
        EXPECT_THAT(lines(again.errors), testing::IsEmpty());
        EXPECT_EQ(printed(again.config.value_or(Config{})), printed(*loaded.config));
    }
    return loaded.config.value();
}

/// A text with one fault, marked by a caret.
struct Case {
    std::string text;
    std::string cause;
};

inline void expect_one(std::vector<Diagnostic> Loaded::* kind, const std::vector<Case>& cases,
                       const AdapterProbe& probe = {}) {
    for (auto [text, cause] : cases) {
        SCOPED_TRACE(text);
        const std::size_t caret = text.find('^');
        ASSERT_NE(caret, std::string::npos);
        const std::string before = text.substr(0, caret);
        const auto place = fmt::format("{}:{}: ", std::ranges::count(before, '\n') + 1, caret - before.rfind('\n'));
        const Loaded loaded = load_text(text.erase(caret, 1), "test.yaml", probe);
        EXPECT_THAT(lines(loaded.*kind),
                    testing::ElementsAre(testing::AllOf(testing::StartsWith(place), testing::HasSubstr(cause))));
        EXPECT_EQ(loaded.config.has_value(), kind == &Loaded::warnings);
    }
}

inline void expect_errors(const std::vector<Case>& cases, const AdapterProbe& probe = {}) {
    expect_one(&Loaded::errors, cases, probe);
}

/// A file with an Ethernet port `lan` and a RoCE port `fabric`, and then `rest`.
inline std::string with_ports(std::string_view rest) {
    return fmt::format("{}{}\n", R"(version: 1
ports:
  lan: {type: ethernet, device: net_null0}
  fabric: {type: roce, device: net_null1, mtu: 2200, gids: {main: {address: 192.0.2.1/24}}}
)",
                       rest);
}

}  // namespace isthmus::config
