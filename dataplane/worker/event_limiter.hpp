#pragma once

#include <rte_meter.h>

#include "dataplane/worker/messages.hpp"

namespace isthmus {

/// A token bucket for each class of event.
class EventLimiter {
public:
    EventLimiter() {
        for (std::size_t i = 0; i < event_class_count; ++i) {
            rte_meter_srtcm_params parameters{.cir = rates[i].per_second, .cbs = rates[i].burst};
            rte_meter_srtcm_profile_config(&buckets_[i].profile, &parameters);
            rte_meter_srtcm_config(&buckets_[i].meter, &buckets_[i].profile);
        }
    }

    bool admit(EventClass event_class, std::uint64_t now, unsigned tokens) {
        Bucket& bucket = buckets_[static_cast<std::size_t>(event_class)];
        return rte_meter_srtcm_color_blind_check(&bucket.meter, &bucket.profile, now, tokens) == RTE_COLOR_GREEN;
    }

private:
    struct Rate {
        std::uint64_t per_second;
        std::uint64_t burst;
    };
    struct Bucket {
        rte_meter_srtcm_profile profile;
        rte_meter_srtcm meter;
    };

    // In the order of EventClass. The ring is about the sum of the bursts, so it fills only if the reader stalls.
    static constexpr std::array<Rate, event_class_count> rates{{{20'000, 320},
                                                                {20'000, 240},
                                                                {2000, 16},
                                                                {20'000, 64},
                                                                {100, 16},
                                                                {10'000, 128},
                                                                {1000, 50},
                                                                {1000, 50},
                                                                {50'000, 64},
                                                                {1000, 8},
                                                                {50'000, 64},
                                                                {10'000, 32}}};

    std::array<Bucket, event_class_count> buckets_{};
};

}  // namespace isthmus
