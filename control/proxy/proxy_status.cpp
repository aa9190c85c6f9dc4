#include "control/proxy/proxy_status.hpp"

#include "control/gateway.hpp"
#include "control/management/cursor.hpp"
#include "control/proxy/neighbor_proxy.hpp"

namespace isthmus {
namespace {

struct Figures {
    std::uint64_t hosts = 0;
    std::uint64_t max_hosts = 0;
    std::uint64_t groups = 0;
    std::uint64_t refused_groups = 0;
    std::uint64_t requests = 0;
    std::uint64_t answers = 0;
    std::uint64_t moves = 0;
};

const NeighborProxy& proxy_of(const Gateway& gateway) {
    return gateway.network().roles().get<NeighborProxy>();
}

Figures figures_of(const NeighborProxy& proxy, InterfaceId id) {
    const NeighborProxy::Side& side = proxy.sides().at(id);
    return {.hosts = proxy.finder().host_count(id),
            .max_hosts = side.max_hosts,
            .groups = proxy.groups().learned_count(id),
            .refused_groups = proxy.groups().refusals(id),
            .requests = side.requests,
            .answers = side.answers,
            .moves = side.moves};
}

template <std::uint64_t Figures::* field>
void each_side(const Gateway& gateway, Samples& samples) {
    const NeighborProxy& proxy = proxy_of(gateway);
    for (const auto& [id, side] : proxy.sides()) {
        samples.add(figures_of(proxy, id).*field, {{"interface", gateway.network().interfaces()[id].name}});
    }
}

void searches(const Gateway& gateway, Samples& samples) {
    if (const NeighborProxy& proxy = proxy_of(gateway); !proxy.sides().empty()) {
        samples.add(proxy.finder().search_count());
    }
}

constexpr auto proxy_metrics = std::to_array<MetricFamily>({
    {"isthmus_neighbor_proxy_hosts", metric::gauge, "Hosts of shared subnets that are known to be on the interface.",
     each_side<&Figures::hosts>},
    {"isthmus_neighbor_proxy_host_limit", metric::gauge, "The most such hosts.", each_side<&Figures::max_hosts>},
    {"isthmus_neighbor_proxy_groups", metric::gauge,
     "Solicited-node groups joined for hosts that were heard on other sides.", each_side<&Figures::groups>},
    {"isthmus_neighbor_proxy_refused_groups_total", metric::counter, "Times that there was no room for such a group.",
     each_side<&Figures::refused_groups>},
    {"isthmus_neighbor_proxy_requests_total", metric::counter, "ARP and ND requests sent in search of a host.",
     each_side<&Figures::requests>},
    {"isthmus_neighbor_proxy_answers_total", metric::counter, "ARP and ND answers given for other sides.",
     each_side<&Figures::answers>},
    {"isthmus_neighbor_proxy_moves_total", metric::counter, "Hosts that have moved to the interface from another side.",
     each_side<&Figures::moves>},
    {"isthmus_neighbor_proxy_searches", metric::gauge, "Hosts that are being sought.", searches},
});

}  // namespace

void list_neighbor_proxy(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    const NeighborProxy& proxy = proxy_of(gateway);
    for (const auto& [id, side] : cursor.next_of(proxy.sides())) {
        Row subnets = Row::array();
        bool stands_by = true;
        for (const SharedSubnet& subnet : proxy.subnets().all()) {
            if (subnet.has(id)) {
                subnets.push_back(to_string(subnet.prefix));
                stands_by = stands_by && proxy.subnets().stands_by(subnet);
            }
        }
        const Figures figures = figures_of(proxy, id);
        emit({{"interface", gateway.network().interfaces()[id].name},
              {"state", stands_by ? "standby" : "active"},
              {"subnets", subnets},
              {"hosts", figures.hosts},
              {"max_hosts", figures.max_hosts},
              {"groups", figures.groups},
              {"refused_groups", figures.refused_groups},
              {"requests", figures.requests},
              {"answers", figures.answers},
              {"moves", figures.moves}});
    }
}

std::span<const MetricFamily> neighbor_proxy_families() {
    return proxy_metrics;
}

}  // namespace isthmus
