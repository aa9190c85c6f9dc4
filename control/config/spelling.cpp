#include "control/config/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "lib/base/text.hpp"

namespace isthmus::config {
namespace {

/// Insertions, deletions, substitutions and swaps of adjacent characters.
std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    auto above = row;
    auto two_above = row;
    for (std::size_t i = 1; i <= from.size(); ++i) {
        two_above.swap(above);
        above.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= to.size(); ++j) {
            row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
            if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
                row[j] = std::min(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
    std::string result{text};
    for (char& character : result) {
        if (character >= 'A' && character <= 'Z') {
            character += 'a' - 'A';
        }
    }
    return result;
}

std::optional<std::string_view> closest(std::string_view word, std::span<const std::string_view> candidates) {
    constexpr std::size_t longest_word = 40;
    if (word.size() > longest_word) {
        return std::nullopt;
    }
    const std::string lowered = lower_case(word);
    std::optional<std::string_view> best;
    std::size_t too_far = std::clamp<std::size_t>(word.size() / 3, 1, 3) + 1;
    for (const std::string_view candidate : candidates) {
        if (const std::size_t distance = edit_distance(lowered, lower_case(candidate)); distance < too_far) {
            best = candidate;
            too_far = distance;
        }
    }
    return best;
}

std::string alternatives(std::span<const std::string_view> words) {
    std::string text;
    for (const std::string_view& word : words) {
        if (!text.empty()) {
            text += &word == &words.back() ? " or " : ", ";
        }
        text += excerpt(word);
    }
    return text;
}

}  // namespace isthmus::config
