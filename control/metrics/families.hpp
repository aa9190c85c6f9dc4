// The metrics. Their names and labels are promises, and docs/metrics.md lists them.
#pragma once

#include <prometheus/metric_family.h>

#include <span>

namespace isthmus {

class Gateway;

/// What one family has to say now.
class Samples {
public:
    using Labels = std::vector<prometheus::ClientMetric::Label>;

    void add(double value, Labels labels = {}) {
        add({.counter = {value}, .gauge = {value}}, std::move(labels));  // the family's type picks one
    }
    void add(prometheus::ClientMetric sample, Labels labels) {
        sample.label = std::move(labels);
        all.push_back(std::move(sample));
    }

    std::vector<prometheus::ClientMetric> all;
};

namespace metric {
inline constexpr auto counter = prometheus::MetricType::Counter;
inline constexpr auto gauge = prometheus::MetricType::Gauge;
inline constexpr auto histogram = prometheus::MetricType::Histogram;
}  // namespace metric

struct MetricFamily {
    const char* name;
    prometheus::MetricType type;
    const char* help;
    /// Runs on the control thread, so it reads counters and sizes, and walks no table longer than the interfaces.
    void (*collect)(const Gateway&, Samples&);
};

std::span<const MetricFamily> metric_families();

}  // namespace isthmus
