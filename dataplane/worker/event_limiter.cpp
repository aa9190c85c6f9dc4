#include "dataplane/worker/event_limiter.hpp"

#include "dataplane/worker/limits.hpp"

namespace isthmus {
namespace {

struct Allowance {
    EventClass of;
    std::uint64_t per_second;
    std::uint64_t burst;
};

constexpr std::array<Allowance, event_class_count> rates{{
    {EventClass::resolution, 20'000, 320},
    {EventClass::miss, 20'000, 240},
    {EventClass::rare_miss, 2000, 16},
    {EventClass::own_miss, 20'000, 64},
    {EventClass::group_query, 2000, 192},
    {EventClass::local, 10'000, 128},
    {EventClass::too_big, 1000, 50},
    {EventClass::error, 1000, 50},
    {EventClass::management, 50'000, 64},
    {EventClass::port_news, 1000, 8},
    {EventClass::connection, 50'000, 64},
    {EventClass::routing, 10'000, 32},
    {EventClass::vrrp, 10'000, 128},
    {EventClass::dhcp, 5000, 128},
    {EventClass::router_solicitation, 500, 32},
    {EventClass::proxy_request, 20'000, 256},
    {EventClass::group_report, 5000, 256},
}};

constexpr std::uint64_t sum_of_bursts() {
    std::uint64_t sum = 0;
    for (const Allowance& rate : rates) {
        sum += rate.burst;
    }
    return sum;
}
static_assert(sum_of_bursts() < limits::events_per_worker, "the ring must fill only if its reader stalls");

}  // namespace

EventLimiter::EventLimiter() {
    for (const Allowance& rate : rates) {
        Bucket& bucket = buckets_.at(static_cast<std::size_t>(rate.of));
        rte_meter_srtcm_params parameters{.cir = rate.per_second, .cbs = rate.burst};
        rte_meter_srtcm_profile_config(&bucket.profile, &parameters);
        rte_meter_srtcm_config(&bucket.meter, &bucket.profile);
        bucket.meter.time = 0;  // it goes by the times that admit() is told, and by no other
    }
}

}  // namespace isthmus
