#include "control/metrics/scrape.hpp"

#include <prometheus/text_serializer.h>

namespace isthmus {
namespace {

constexpr std::size_t samples_in_a_slice = 512;

}  // namespace

bool Scrape::advance() {
    const MetricFamily& family = families_.front();
    if (written_ == 0) {
        family.collect(gateway_, samples_);
    }
    write_some(family);
    if (written_ == samples_.all.size()) {
        families_ = families_.subspan(1);
        samples_.all.clear();
        written_ = 0;
    }
    return !families_.empty();
}

void Scrape::write_some(const MetricFamily& family) {
    const std::size_t count = std::min(samples_in_a_slice, samples_.all.size() - written_);
    const auto first = std::make_move_iterator(samples_.all.begin() + written_);
    std::vector<prometheus::MetricFamily> part(1);
    part[0] = {family.name, written_ == 0 ? family.help : "", family.type, {first, first + count}};
    const std::string text = prometheus::TextSerializer{}.Serialize(part);
    // Each part begins with the line of the family's type, which may stand only once.
    text_.append(text, written_ == 0 ? 0 : text.find('\n') + 1);
    written_ += count;
}

}  // namespace isthmus
