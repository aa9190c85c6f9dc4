// Feeds text to libyaml, which keeps to YAML 1.1 and refuses some things that people write and that mean one thing:
//
// - Between brackets, a value that starts or ends with a colon, such as ::/0. That colon gets a stand-in.
// - A tab that shows no structure: on an empty line, before a comment or a closing bracket, after an item's dash.
//   It becomes a space.
// - Bytes that are not printable UTF-8, as in a comment saved as Latin-1. They become U+FFFD.
//
// One character takes the place of one, so lines and columns are those of the file.
#pragma once

#include <span>

#include "control/config/config.hpp"

namespace isthmus::config {

class YamlInput {
public:
    explicit YamlInput(std::string text);

    /// Returns the number of bytes, which is zero at the end.
    std::size_t read(std::span<char> buffer);
    /// Puts the colons back, in place.
    static std::string_view restore(std::span<char> scalar);

    /// Lines count from 1.
    std::string_view line_at(unsigned line) const;
    std::optional<unsigned> find_line(std::string_view start) const;
    /// libyaml places the end of the text on a line after the last.
    Position within_text(Position position) const;

private:
    void replace_harmless_tabs();
    bool is_colon_of_a_value(std::size_t index) const;

    std::string text_;
    std::size_t fed_ = 0;
};

}  // namespace isthmus::config
