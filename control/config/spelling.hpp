// The operator's own words: quoting them in messages, and guessing what a wrong one was meant to be.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace isthmus::config {

/// Printable and cut to a length that suits a message.
std::string excerpt(std::string_view text);
/// The excerpt, in quotes.
std::string quote(std::string_view text);

std::string lower_case(std::string_view text);

/// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string_view> closest(std::string_view word, std::span<const std::string_view> candidates);

/// "a, b or c".
std::string alternatives(std::span<const std::string_view> words);

}  // namespace isthmus::config
