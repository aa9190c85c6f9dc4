#include "cli/capture/recording.hpp"

#include <numeric>

namespace isthmus::capture {
namespace {

Buffer statistics_of(const pcapng::Totals& totals) {
    Buffer block;
    pcapng::add_statistics(block, totals);
    return block;
}

}  // namespace

std::size_t Recording::empty_size(const pcapng::Heading& heading) {
    Buffer file = statistics_of({});
    pcapng::add_heading(file, heading);
    return file.size();
}

Recording::Recording(Rings& rings, Output& output, const pcapng::Heading& heading, Limits limits, Clock::Reading start)
    : rings_(rings),
      output_(output),
      link_type_(heading.link_type),
      limits_{limits.packets, limits.bytes - statistics_of({}).size()},
      clock_(start),
      lost_(rings.count()) {
    pcapng::add_heading(block_, heading);
    output_.add(block_);
    output_.flush();
}

bool Recording::catch_up(Clock::Reading now) {
    clock_.advance(now);
    const std::uint64_t before = packets_;
    for (std::optional<std::size_t> ring; !is_full_ && output_.failure() == 0 && (ring = find_oldest());) {
        write_from(*ring);
    }
    output_.flush();
    return packets_ != before;
}

std::optional<std::size_t> Recording::find_oldest() const {
    std::optional<std::size_t> oldest;
    std::uint64_t bound = clock_.latest().stamp;
    for (std::size_t ring = 0; ring < rings_.count(); ++ring) {
        if (const auto record = rings_[ring].peek(); record && record->stamp < bound) {
            bound = record->stamp;
            oldest = ring;
        }
    }
    return oldest;
}

void Recording::write_from(std::size_t ring) {
    const Record record = *rings_[ring].peek();
    rings_[ring].take(record, contents_);
    block_.clear();
    pcapng::add_packet(block_, link_type_,
                       {.time = clock_.time_of(record.stamp),
                        .direction = record.direction,
                        .bytes = Bytes{contents_}.first(record.size),
                        .wire_size = record.wire_size,
                        .comment = Bytes{contents_}.subspan(record.size),
                        .lost_before = record.lost - lost_[ring]});
    if (output_.size() + block_.size() > limits_.bytes) {
        is_full_ = true;
        return;
    }
    output_.add(block_, true);
    lost_[ring] = record.lost;
    is_full_ = ++packets_ == limits_.packets;
}

std::uint64_t Recording::lost() const {
    // What was lost after the last packet that could be written is not missing from the file.
    if (is_full_ || output_.failure() != 0) {
        return std::reduce(lost_.begin(), lost_.end());
    }
    std::uint64_t total = 0;
    for (std::size_t ring = 0; ring < rings_.count(); ++ring) {
        total += rings_[ring].lost();
    }
    return total;
}

void Recording::finish() {
    output_.add(statistics_of({clock_.first().nanoseconds, clock_.latest().nanoseconds, packets_, lost()}));
    output_.flush();
}

}  // namespace isthmus::capture
