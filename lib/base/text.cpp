#include "lib/base/text.hpp"

#include <fmt/format.h>

#include <charconv>

namespace isthmus {

std::string to_colon_hex(Bytes bytes) {
    std::string text;
    for (const std::uint8_t byte : bytes) {
        text += fmt::format("{}{:02x}", text.empty() ? "" : ":", byte);
    }
    return text;
}

std::optional<std::vector<std::uint8_t>> parse_colon_hex(std::string_view text) {
    const char separator = text.find(':') == std::string_view::npos ? '-' : ':';
    std::vector<std::uint8_t> bytes;
    while (true) {
        const std::string_view digits = text.substr(0, text.find(separator));
        const auto [end, error] = std::from_chars(digits.begin(), digits.end(), bytes.emplace_back(), 16);
        if (error != std::errc{} || end != digits.end() || digits.size() > 2) {
            return std::nullopt;
        }
        if (digits.size() == text.size()) {
            return bytes;
        }
        text.remove_prefix(digits.size() + 1);
    }
}

std::string printable(std::string_view text) {
    std::string result;
    for (const char character : text) {
        const auto code = static_cast<unsigned char>(character);
        if (code < 0x20 || code == 0x7f) {
            result += fmt::format("\\x{:02x}", code);
        } else {
            result += character;
        }
    }
    return result;
}

std::string excerpt(std::string_view text) {
    constexpr std::size_t longest = 80;
    if (text.size() <= longest) {
        return printable(text);
    }
    std::size_t cut = longest;
    while (cut > 0 && (text[cut] & 0xc0) == 0x80) {  // not inside a UTF-8 character
        --cut;
    }
    return printable(text.substr(0, cut)) + "...";
}

std::string quote(std::string_view text) {
    return fmt::format("'{}'", excerpt(text));
}

}  // namespace isthmus
