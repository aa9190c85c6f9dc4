#include "control/config/yaml_input.hpp"

#include <algorithm>
#include <bit>

namespace isthmus::config {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::string_view colon_stand_in = "\ufdd0";  // Unicode keeps it for a program's own use
constexpr std::string_view replacement = "\ufffd";
constexpr std::size_t longest_character = 4;

bool is_one_of(char character, std::string_view choices) {
    return std::ranges::find(choices, character) != choices.end();
}

/// The size of the character beyond ASCII that starts the text. Zero unless libyaml takes it for a mere character.
std::size_t printable_size(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    const std::size_t size = std::countl_one(lead);
    if (size < 2 || size > std::min(longest_character, text.size())) {
        return 0;
    }
    char32_t code = lead & (0x7fU >> size);
    for (const char follower : text.substr(1, size - 1)) {
        if ((follower & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (follower & 0x3f);
    }
    constexpr std::array<char32_t, 3> least_by_size{0xa0, 0x800, 0x10000};
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    const bool is_special = code == 0x2028 || code == 0x2029 || code == 0xfdd0 || code == 0xfffe || code == 0xffff;
    return code < least_by_size.at(size - 2) || code > 0x10ffff || is_surrogate || is_special ? 0 : size;
}

}  // namespace

YamlInput::YamlInput(std::string text) : text_{std::move(text)} {
    replace_harmless_tabs();
}

void YamlInput::replace_harmless_tabs() {
    const std::size_t first_visible = text_.find_first_not_of(" \t\n");
    for (std::size_t tab = text_.find('\t'); tab != npos; tab = text_.find('\t', text_.find('\n', tab))) {
        const std::size_t start = text_.rfind('\n', tab) + 1;
        const std::size_t visible = std::min(text_.find_first_not_of(" \t", start), text_.size());
        if (visible == text_.size() || (visible == first_visible && text_[visible] == '{') ||
            is_one_of(text_[visible], "\n#,]}")) {
            std::replace(&text_[start], &text_[visible], '\t', ' ');
        } else if (text_[visible] == '-') {
            const std::size_t item = std::min(text_.find_first_not_of(" \t", visible + 1), text_.size());
            std::replace(&text_[visible], &text_[item], '\t', ' ');
        }
    }
}

bool YamlInput::is_colon_of_a_value(std::size_t index) const {
    const char before = index == 0 ? '\n' : text_[index - 1];
    const char after = text_[index + 1];
    return after == ':' ? is_one_of(before, " \t\n[{,") : is_one_of(after, ",]}") && !is_one_of(before, " \t\n\"'");
}

std::size_t YamlInput::read(std::span<char> buffer) {
    std::size_t count = 0;
    while (fed_ < text_.size() && count + longest_character <= buffer.size()) {
        const char character = text_[fed_];
        if (static_cast<unsigned char>(character) < 0x7f && (character != ':' || !is_colon_of_a_value(fed_))) {
            buffer[count++] = character;
            ++fed_;
            continue;
        }
        const std::string_view rest = std::string_view{text_}.substr(fed_);
        const std::size_t size = printable_size(rest);
        const std::string_view stand_in = character == ':' ? colon_stand_in : replacement;
        count += (size != 0 ? rest.substr(0, size) : stand_in).copy(&buffer[count], longest_character);
        fed_ += std::max<std::size_t>(size, 1);
    }
    return count;
}

std::string_view YamlInput::restore(std::span<char> scalar) {
    const std::string_view text{scalar.data(), scalar.size()};
    std::size_t size = std::min(text.find(colon_stand_in), text.size());
    for (std::size_t next = size; next < text.size(); ++size) {
        const bool stands_in = text.substr(next).starts_with(colon_stand_in);
        scalar[size] = stands_in ? ':' : text[next];
        next += stands_in ? colon_stand_in.size() : 1;
    }
    return text.substr(0, size);
}

std::string_view YamlInput::line_at(unsigned line) const {
    std::string_view rest = text_;
    for (; line > 1; --line) {
        rest.remove_prefix(rest.find('\n') + 1);
    }
    return rest.substr(0, rest.find('\n'));
}

std::optional<unsigned> YamlInput::find_line(std::string_view start) const {
    for (std::size_t found = text_.find(start); found != npos; found = text_.find(start, found + 1)) {
        if (found == 0 || text_[found - 1] == '\n') {
            return 1 + std::count(text_.data(), &text_[found], '\n');
        }
    }
    return std::nullopt;
}

Position YamlInput::within_text(Position position) const {
    const std::string_view visible = std::string_view{text_}.substr(0, text_.find_last_not_of(" \t\n") + 1);
    const auto last = static_cast<unsigned>(1 + std::ranges::count(visible, '\n'));
    return position.line <= last ? position : Position{last, static_cast<unsigned>(line_at(last).size() + 1)};
}

}  // namespace isthmus::config
