#include "control/config/source.hpp"

#include <iconv.h>

#include <array>
#include <cstdio>
#include <memory>
#include <system_error>

namespace isthmus::config {
namespace {

using namespace std::string_view_literals;

tl::unexpected<Error> unreadable() {
    return tl::unexpected(Error{"cannot read the file: " + system_cause()});
}

/// Null for UTF-8. Without a byte order mark, the first character is ASCII and so has one zero byte.
const char* utf16_encoding(std::string_view bytes) {
    if (bytes.size() < 2) {
        return nullptr;
    }
    if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) {
        return "UTF-16LE";
    }
    if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) {
        return "UTF-16BE";
    }
    return nullptr;
}

std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
        return std::nullopt;
    }
    std::string text(bytes.size() / 2 * 3, '\0');
    char* in = const_cast<char*>(bytes.data());
    char* out = text.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = text.size();
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
    text.resize(text.size() - out_left);
    return in_left == 0 ? std::optional{std::move(text)} : std::nullopt;
}

std::optional<std::string> normalize(std::string_view utf8, Report& report) {
    if (constexpr auto byte_order_mark = "\xef\xbb\xbf"sv; utf8.starts_with(byte_order_mark)) {
        utf8.remove_prefix(byte_order_mark.size());
    }
    std::string text;
    text.reserve(utf8.size());
    Position position;
    char previous = 0;
    for (const char character : utf8) {
        if (character == '\r' || character == '\n') {
            if (character == '\r' || previous != '\r') {
                text += '\n';
                position = {position.line + 1, 1};
            }
        } else if (const auto code = static_cast<unsigned char>(character); code < ' ' && character != '\t') {
            report.error(position, "this is not a text file (byte 0x{:02x}); save it as UTF-8", code);
            return std::nullopt;
        } else {
            text += character;
            ++position.column;
        }
        previous = character;
    }
    return text;
}

}  // namespace

Result<std::string> read_file(const std::string& path) {
    const auto close = [](std::FILE* stream) { std::fclose(stream); };
    const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(path.c_str(), "rbe")};
    if (!file) {
        return unreadable();
    }
    std::string bytes;
    std::array<char, 1 << 16> block{};
    while (bytes.size() <= max_file_size && std::feof(file.get()) == 0) {
        const std::size_t count = std::fread(block.data(), 1, block.size(), file.get());
        if (std::ferror(file.get()) != 0) {
            return unreadable();
        }
        bytes.append(block.data(), count);
    }
    return bytes;
}

std::optional<std::string> decode_text(std::string_view bytes, Report& report) {
    if (bytes.size() > max_file_size) {
        report.error({}, "the file is larger than the limit of {} MiB", max_file_size >> 20);
        return std::nullopt;
    }
    const char* const encoding = utf16_encoding(bytes);
    if (encoding == nullptr) {
        return normalize(bytes, report);
    }
    const auto utf8 = to_utf8(bytes, encoding);
    if (!utf8) {
        report.error({}, "this is not a text file (it starts as {} and breaks off); save it as UTF-8", encoding);
        return std::nullopt;
    }
    return normalize(*utf8, report);
}

}  // namespace isthmus::config
