#pragma once

#include <rte_meter.h>

#include "dataplane/worker/messages.hpp"

namespace isthmus {

/// A token bucket for each class of event.
class EventLimiter {
public:
    EventLimiter();

    bool admit(EventClass event_class, std::uint64_t now, unsigned tokens) {
        Bucket& bucket = buckets_[static_cast<std::size_t>(event_class)];
        return rte_meter_srtcm_color_blind_check(&bucket.meter, &bucket.profile, now, tokens) == RTE_COLOR_GREEN;
    }

private:
    struct Bucket {
        rte_meter_srtcm_profile profile;
        rte_meter_srtcm meter;
    };

    std::array<Bucket, event_class_count> buckets_{};
};

}  // namespace isthmus
