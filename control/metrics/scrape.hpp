#pragma once

#include "control/metrics/families.hpp"

namespace isthmus {

/// Makes the text of all metrics, a little at a time.
class Scrape {
public:
    explicit Scrape(const Gateway& gateway) : gateway_(gateway) {}

    /// Writes some samples of one family. False once the text is complete.
    bool advance();
    std::string take_text() { return std::move(text_); }

private:
    void write_some(const MetricFamily& family);

    const Gateway& gateway_;
    std::span<const MetricFamily> families_ = metric_families();  // that are left
    Samples samples_;                                             // of the first of them
    std::size_t written_ = 0;
    std::string text_;
};

}  // namespace isthmus
