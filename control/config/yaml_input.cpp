#include "control/config/yaml_input.hpp"

#include <algorithm>
#include <span>

namespace isthmus::config {
namespace {

constexpr std::string_view blanks = " \t\n";
constexpr std::string_view document_marker = "--- ";

}  // namespace

YamlInput::YamlInput(std::string text) : text_{std::move(text)} {
    // yaml-cpp notices a missing closing quote only if the text ends within a line.
    text_.resize(text_.find_last_not_of(blanks) + 1);
    mark_json_as_document();
}

/// A JSON file is all one bracket. No key can follow "---" on its line, so with that in front nothing is queued.
void YamlInput::mark_json_as_document() {
    std::size_t start = text_.find_first_not_of(blanks);
    while (start != std::string::npos && text_[start] == '#') {
        start = text_.find_first_not_of(blanks, text_.find('\n', start));
    }
    if (start != std::string::npos && text_[start] == '{') {
        marked_line_ = static_cast<int>(std::count(text_.data(), &text_[start], '\n'));
        text_.insert(text_.rfind('\n', start) + 1, document_marker);
    }
}

Position YamlInput::position(int line, int column) const {
    if (line == marked_line_) {
        column -= static_cast<int>(document_marker.size());
    }
    return {static_cast<unsigned>(std::max(line, 0) + 1), static_cast<unsigned>(std::max(column, 0) + 1)};
}

std::string_view YamlInput::line_at(Position position) const {
    std::string_view rest = text_;
    for (unsigned line = 1; line < position.line; ++line) {
        rest.remove_prefix(rest.find('\n') + 1);
    }
    return rest.substr(0, rest.find('\n'));
}

YamlInput::int_type YamlInput::underflow() {
    constexpr std::size_t block_size = 4096;
    was_cut_ = was_cut_ || lookahead_ > max_lookahead;
    if (was_cut_ || fed_ == text_.size()) {
        return traits_type::eof();
    }
    const std::span block{&text_[fed_], std::min(block_size, text_.size() - fed_)};
    for (const char character : block) {
        if (character == '\n') {
            line_opener_ = 0;
        } else if (line_opener_ == 0 && character != ' ' && character != '\t') {
            line_opener_ = character;
        }
        if (line_opener_ != '#' && (character == '[' || character == '{' || character == ',')) {
            ++lookahead_;
        }
    }
    fed_ += block.size();
    setg(text_.data(), block.data(), text_.data() + fed_);
    return traits_type::to_int_type(block.front());
}

}  // namespace isthmus::config
