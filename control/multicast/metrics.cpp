#include "control/multicast/metrics.hpp"

#include "control/gateway.hpp"
#include "control/multicast/topics.hpp"

namespace isthmus {
namespace {

void static_routes(const Gateway& gateway, Samples& samples) {
    for (const auto& [id, part] : multicast_parts(gateway)) {
        if (!part.routes.empty()) {
            samples.add(part.routes.size(), {{"interface", part.interface.name}});
        }
    }
}

template <auto value_of>
void each_downstream(const Gateway& gateway, Samples& samples) {
    for (const auto& [id, part] : multicast_parts(gateway)) {
        if (part.downstream) {
            samples.add(std::invoke(value_of, *part.downstream), {{"interface", part.interface.name}});
        }
    }
}

std::size_t listened_groups(const Downstream& downstream) {
    return downstream.listeners().groups().size();
}

std::size_t group_limit(const Downstream& downstream) {
    return downstream.options().max_groups;
}

void queriers(const Gateway& gateway, Samples& samples) {
    for (const auto& [id, part] : multicast_parts(gateway)) {
        for (const Family family : ip_versions) {
            if (part.downstream && part.interface.has_address_in(family)) {
                samples.add(
                    part.downstream->querier(family).state() == Querier::State::querier ? 1 : 0,
                    {{"interface", part.interface.name}, {"protocol", family == Family::ipv4 ? "igmp" : "mld"}});
            }
        }
    }
}

constexpr auto multicast_metrics = std::to_array<MetricFamily>({
    {"isthmus_multicast_static_routes", metric::gauge, "Static multicast routes from the interface.", static_routes},
    {"isthmus_multicast_listened_groups", metric::gauge, "Groups that have listeners on a downstream interface.",
     each_downstream<listened_groups>},
    {"isthmus_multicast_listened_group_limit", metric::gauge, "The most groups that a downstream interface learns.",
     each_downstream<group_limit>},
    {"isthmus_multicast_querier", metric::gauge, "Whether the gateway is the querier on a downstream interface.",
     queriers},
    {"isthmus_multicast_rx_reports_total", metric::counter, "IGMP and MLD reports taken on a downstream interface.",
     each_downstream<&Downstream::reports_taken>},
    {"isthmus_multicast_tx_queries_total", metric::counter, "IGMP and MLD queries sent.",
     each_downstream<&Downstream::queries_sent>},
});

}  // namespace

std::span<const MetricFamily> multicast_families() {
    return multicast_metrics;
}

}  // namespace isthmus
