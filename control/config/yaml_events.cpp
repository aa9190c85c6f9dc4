#include "control/config/yaml_events.hpp"

#include <fmt/format.h>

#include "lib/base/text.hpp"

namespace isthmus::config {
namespace {

std::string_view view_of(const char* text) {
    return text == nullptr ? std::string_view{} : text;
}

std::string_view view_of(const yaml_char_t* text) {
    return view_of(reinterpret_cast<const char*>(text));
}

Position position_of(const yaml_mark_t& mark) {
    return {static_cast<unsigned>(mark.line + 1), static_cast<unsigned>(mark.column + 1)};
}

int read_input(void* input, unsigned char* buffer, std::size_t size, std::size_t* count) {
    *count = static_cast<YamlInput*>(input)->read({reinterpret_cast<char*>(buffer), size});
    return 1;
}

std::string_view remedy_for(std::string_view line) {
    if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos) {
        return "indent with spaces, not tabs";
    }
    if (line.find("\u00a0") != std::string_view::npos) {
        return "the line has a no-break space; retype it as a plain one";
    }
    return line.starts_with("```") ? "remove the Markdown fence" : "check the indentation and quotes";
}

}  // namespace

YamlEvents::YamlEvents(std::string text) : input_{std::move(text)} {
    if (yaml_parser_initialize(&parser_) == 0) {
        throw std::bad_alloc{};
    }
    yaml_parser_set_encoding(&parser_, YAML_UTF8_ENCODING);
    yaml_parser_set_input(&parser_, read_input, &input_);
}

YamlEvents::~YamlEvents() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
}

YamlEvent YamlEvents::next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) == 0) {
        return explain();
    }
    const Position position = position_of(event_.start_mark);
    const std::optional line = position.line;
    const auto& data = event_.data;
    switch (event_.type) {
    case YAML_STREAM_START_EVENT:
        // libyaml compares each of these with all before it, in one call.
        if (const auto directive = input_.find_line("%TAG")) {
            return fault({*directive, 1}, "YAML tags are not supported; remove the %TAG line");
        }
        return next();
    case YAML_DOCUMENT_START_EVENT:
        return {YamlEvent::Kind::document_start, position};
    case YAML_DOCUMENT_END_EVENT:
        return {YamlEvent::Kind::document_end, position};
    case YAML_ALIAS_EVENT:
        return {YamlEvent::Kind::alias, position, view_of(data.alias.anchor)};
    case YAML_SCALAR_EVENT:
        return {YamlEvent::Kind::scalar,
                position,
                view_of(data.scalar.anchor),
                view_of(data.scalar.tag),
                YamlInput::restore({reinterpret_cast<char*>(data.scalar.value), data.scalar.length}),
                data.scalar.style == YAML_PLAIN_SCALAR_STYLE && data.scalar.tag == nullptr};
    case YAML_SEQUENCE_START_EVENT:
        open_.push_back(data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE ? line : std::nullopt);
        return {YamlEvent::Kind::list_start, position, view_of(data.sequence_start.anchor),
                view_of(data.sequence_start.tag)};
    case YAML_MAPPING_START_EVENT:
        open_.push_back(data.mapping_start.style == YAML_FLOW_MAPPING_STYLE ? line : std::nullopt);
        return {YamlEvent::Kind::map_start, position, view_of(data.mapping_start.anchor),
                view_of(data.mapping_start.tag)};
    case YAML_SEQUENCE_END_EVENT:
    case YAML_MAPPING_END_EVENT:
        open_.pop_back();
        return {YamlEvent::Kind::collection_end, position};
    case YAML_STREAM_END_EVENT:
    case YAML_NO_EVENT:
        break;
    }
    return {YamlEvent::Kind::stream_end, position};
}

YamlEvent YamlEvents::fault(Position position, std::string message) {
    message_ = std::move(message);
    return {.kind = YamlEvent::Kind::fault, .position = position, .text = message_};
}

/// libyaml names the place where it gave up, in its own terms. The usual slips get their own place and remedy.
YamlEvent YamlEvents::explain() {
    if (parser_.error == YAML_MEMORY_ERROR) {
        throw std::bad_alloc{};
    }
    const std::string_view problem = view_of(parser_.problem);
    const std::string_view context = view_of(parser_.context);
    const Position start = position_of(parser_.context_mark);
    if (context == "while scanning a quoted scalar") {
        return fault(start, "the quote that opens here is never closed");
    }
    if (context == "while scanning an anchor" || context == "while scanning an alias") {
        return fault(start, "an anchor's name may have only letters, digits, '-' and '_'");
    }
    if (problem == "could not find expected ':'") {
        return fault(start, fmt::format("a key needs ': ' after it; {}", remedy_for(input_.line_at(start.line))));
    }
    const Position position = input_.within_text(position_of(parser_.problem_mark));
    // "key:" and a no-break space begin a value, which runs on to the next line's colon.
    if (problem.starts_with("mapping values are not allowed") && position.line > 1) {
        if (const std::string_view above = input_.line_at(position.line - 1);
            above.find(":\u00a0") != std::string_view::npos) {
            return fault({position.line - 1, 1}, fmt::format("a key needs ': ' after it; {}", remedy_for(above)));
        }
    }
    if (problem.starts_with("did not find expected ',' or")) {
        return fault(position, fmt::format("a comma or the closing bracket is missing; the bracket opens on line {}",
                                           start.line));
    }
    if (problem == "did not find expected node content" && !open_.empty() && open_.back()) {
        return fault(position, fmt::format("a value or the closing bracket is missing; the bracket opens on line {}",
                                           *open_.back()));
    }
    if (open_.empty() && problem.starts_with("did not find expected") && parser_.error == YAML_PARSER_ERROR) {
        return fault(position, std::string{stray_text});
    }
    return fault(position,
                 fmt::format("not valid YAML: {}; {}", excerpt(problem), remedy_for(input_.line_at(position.line))));
}

}  // namespace isthmus::config
