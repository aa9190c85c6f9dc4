// One picture of `top`, as lines of plain text.
#pragma once

#include "cli/top/rates.hpp"

namespace isthmus::top {

struct Size {
    std::size_t columns = 0;
    std::size_t rows = 0;
};

struct Line {
    std::string text;
    bool is_heading = false;
};

/// Three digits and a prefix, such as "14.9M".
std::string abbreviate(double number);

/// Without a size it has every row. A table that does not fit keeps its busiest, and says how many it has.
std::vector<Line> draw(const std::string& title, const Reading& reading, std::optional<Size> size);
/// For a gateway that does not answer.
std::vector<Line> draw_absence(const std::string& title, const std::string& cause, std::optional<Size> size);

}  // namespace isthmus::top
