#include "control/failover/metrics.hpp"

#include "control/failover/failover.hpp"
#include "control/gateway.hpp"

namespace isthmus {
namespace {

using Label = prometheus::ClientMetric::Label;

template <auto collect>
void each_group(const Gateway& gateway, Samples& samples) {
    for (const auto& router : gateway.network().roles().get<Failover>().routers()) {
        collect(*router, Label{"group", router->settings().name}, samples);
    }
}

void states(const VirtualRouter& router, const Label& group, Samples& samples) {
    for (const char* const state : VirtualRouter::state_names) {
        samples.add(router.state_name() == state ? 1 : 0, {group, {"state", state}});
    }
}

template <std::uint64_t VirtualRouter::Counts::* count>
void counted(const VirtualRouter& router, const Label& group, Samples& samples) {
    samples.add(router.counts().*count, {group});
}

constexpr auto failover_metrics = std::to_array<MetricFamily>({
    {"isthmus_failover_state", metric::gauge, "Whether the failover group is in this state.", each_group<states>},
    {"isthmus_failover_takeovers_total", metric::counter, "Times that this gateway has become master.",
     each_group<counted<&VirtualRouter::Counts::takeovers>>},
    {"isthmus_failover_rx_advertisements_total", metric::counter, "VRRP advertisements of other gateways.",
     each_group<counted<&VirtualRouter::Counts::received>>},
    {"isthmus_failover_tx_advertisements_total", metric::counter, "VRRP advertisements sent.",
     each_group<counted<&VirtualRouter::Counts::sent>>},
});

}  // namespace

std::span<const MetricFamily> failover_families() {
    return failover_metrics;
}

}  // namespace isthmus
