// libyaml's parser: a text as a series of events, and its faults in an operator's terms.
#pragma once

#include <yaml.h>

#include "control/config/config.hpp"
#include "control/config/yaml_input.hpp"

namespace isthmus::config {

inline constexpr std::string_view stray_text =
    "a second YAML document, or stray text, starts here; the file must hold exactly one";

struct YamlEvent {
    enum class Kind : std::uint8_t {
        document_start,
        document_end,
        scalar,
        alias,
        list_start,
        map_start,
        collection_end,
        fault,
        stream_end,
    };

    Kind kind = Kind::stream_end;
    Position position;
    std::string_view anchor;  // that it defines, or that an alias names
    std::string_view tag;
    std::string_view text;  // of a scalar, or the message of a fault
    bool is_plain = false;  // a scalar with neither quotes nor a tag
};

class YamlEvents {
public:
    explicit YamlEvents(std::string text);
    YamlEvents(const YamlEvents&) = delete;
    YamlEvents& operator=(const YamlEvents&) = delete;
    ~YamlEvents();

    /// Its views last until the next call. Nothing follows a fault or the end of the stream.
    YamlEvent next();

private:
    YamlEvent fault(Position position, std::string message);
    YamlEvent explain();

    YamlInput input_;
    yaml_parser_t parser_{};
    yaml_event_t event_{};
    std::vector<std::optional<unsigned>> open_;  // each open collection: the line of its bracket, if it has one
    std::string message_;
};

}  // namespace isthmus::config
