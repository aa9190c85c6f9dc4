#include "control/config/load.hpp"

#include "control/config/sections.hpp"
#include "control/config/source.hpp"

namespace isthmus::config {
namespace {

std::optional<Document> parse(std::string_view bytes, Report& report) {
    auto text = decode_text(bytes, report);
    return text ? parse_yaml(std::move(*text), report) : std::nullopt;
}

}  // namespace

Loaded load_file(const std::string& path, const AdapterProbe& probe, const Cpus& defaults) {
    const auto bytes = read_file(path);
    if (!bytes) {
        return {.errors = {{.message = bytes.error().message}}};
    }
    return load_text(*bytes, path, probe, defaults);
}

Loaded load_text(std::string_view text, const std::string& file, const AdapterProbe& probe, const Cpus& defaults) {
    Report report;
    Config config;
    if (const auto document = parse(text, report)) {
        config = read_root(Value{*document, report}, probe, defaults);
        config.file = file;
    }
    return std::move(report).conclude(std::move(config));
}

std::string describe(const std::string& file, const Diagnostic& diagnostic) {
    return fmt::format("{}:{}:{}: {}", printable(file), diagnostic.position.line, diagnostic.position.column,
                       diagnostic.message);
}

void print_json(std::ostream& out, const Config& config) {
    Printer printer{out, config};
    print_root(printer, config);
}

}  // namespace isthmus::config
