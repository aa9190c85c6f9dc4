#include "control/advertising/reports.hpp"

#include "control/advertising/advertising.hpp"
#include "control/gateway.hpp"
#include "control/management/cursor.hpp"

namespace isthmus {
namespace {

using Router = RouterAdvertising::Router;

const std::map<InterfaceId, Router>& routers_of(const Gateway& gateway) {
    return gateway.network().roles().get<RouterAdvertising>().routers();
}

Row describe(const Interface& interface, const Router& router) {
    Row row{{"interface", interface.name},
            {"state", interface.link->is_up() ? "standby" : "down"},
            {"source", nullptr},
            {"prefixes", Row::array()},
            {"mtu", nullptr},
            {"router_lifetime_seconds", nullptr},
            {"rx_solicitations", router.solicitations},
            {"tx_advertisements", router.advertisements}};
    if (router.is_advertising()) {
        const RouterAdvertisement& content = router.advertiser.content();
        row["state"] = "active";
        row["source"] = to_string(content.source);
        for (const Prefix& prefix : content.prefixes) {
            row["prefixes"].push_back(to_string(prefix));
        }
        row["mtu"] = content.mtu ? Row(*content.mtu) : Row();
        row["router_lifetime_seconds"] = content.router_lifetime.count();
    }
    return row;
}

template <std::uint64_t Router::* counter>
void each_router(const Gateway& gateway, Samples& samples) {
    for (const auto& [id, router] : routers_of(gateway)) {
        samples.add(router.*counter, {{"interface", gateway.network().interfaces()[id].name}});
    }
}

constexpr auto advertising_metrics = std::to_array<MetricFamily>({
    {"isthmus_router_rx_solicitations_total", metric::counter, "Valid router solicitations received.",
     each_router<&Router::solicitations>},
    {"isthmus_router_tx_advertisements_total", metric::counter, "Router advertisements sent.",
     each_router<&Router::advertisements>},
});

}  // namespace

void list_router_advertisements(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    for (const auto& [id, router] : cursor.next_of(routers_of(gateway))) {
        emit(describe(gateway.network().interfaces()[id], router));
    }
}

std::span<const MetricFamily> router_advertisement_families() {
    return advertising_metrics;
}

}  // namespace isthmus
