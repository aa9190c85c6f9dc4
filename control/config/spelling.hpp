// The operator's own words: listing them in messages, and guessing what a wrong one was meant to be.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/text.hpp"

namespace isthmus::config {

std::string lower_case(std::string_view text);

/// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string_view> closest(std::string_view word, std::span<const std::string_view> candidates);

/// "a, b or c".
std::string alternatives(std::span<const std::string_view> words);

}  // namespace isthmus::config
