// Feeds text to yaml-cpp, and keeps its scanner from running away.
//
// A bracket that opens a line might turn out to be a map's key, so the scanner queues every token up to the closing
// one before the parser sees the first. That takes 25 to 200 times the size of the text.
#pragma once

#include <streambuf>
#include <string>

#include "control/config/config.hpp"

namespace isthmus::config {

class YamlInput final : public std::streambuf {
public:
    /// Brackets and commas that may be read without the parser making progress.
    static constexpr std::size_t max_lookahead = 250'000;

    explicit YamlInput(std::string text);

    void note_progress() { lookahead_ = 0; }
    /// Whether the input was ended early for going over max_lookahead.
    bool was_cut() const { return was_cut_; }

    /// From yaml-cpp's line and column, which count from 0.
    Position position(int line, int column) const;
    std::string_view line_at(Position position) const;

private:
    int_type underflow() override;
    void mark_json_as_document();

    std::string text_;
    std::size_t fed_ = 0;
    std::size_t lookahead_ = 0;
    int marked_line_ = -1;
    char line_opener_ = 0;  // the first visible character of the line being fed
    bool was_cut_ = false;
};

}  // namespace isthmus::config
