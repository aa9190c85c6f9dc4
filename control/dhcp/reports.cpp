#include "control/dhcp/reports.hpp"

#include "control/dhcp/relay.hpp"
#include "control/gateway.hpp"
#include "control/management/cursor.hpp"

namespace isthmus {
namespace {

const std::map<InterfaceId, DhcpRelay::Agent>& agents_of(const Gateway& gateway) {
    return gateway.network().roles().get<DhcpRelay>().agents();
}

const char* state_of(const Interface& interface) {
    if (!interface.link->is_up()) {
        return "down";
    }
    return interface.stands_by ? "standby" : "active";
}

template <std::uint64_t DhcpRelay::Server::* counter>
void each_server(const Gateway& gateway, Samples& samples) {
    for (const auto& [id, agent] : agents_of(gateway)) {
        for (const DhcpRelay::Server& server : agent.servers) {
            samples.add(server.*counter, {{"interface", gateway.network().interfaces()[id].name},
                                          {"server", to_string(server.address)}});
        }
    }
}

constexpr auto dhcp_metrics = std::to_array<MetricFamily>({
    {"isthmus_dhcp_requests_total", metric::counter, "DHCP requests relayed to a server.",
     each_server<&DhcpRelay::Server::requests>},
    {"isthmus_dhcp_replies_total", metric::counter, "DHCP replies relayed from a server.",
     each_server<&DhcpRelay::Server::replies>},
});

}  // namespace

void list_dhcp_relays(const Gateway& gateway, const RowSink& emit, Cursor& cursor) {
    for (const auto& [id, agent] : cursor.next_of(agents_of(gateway))) {
        const Interface& interface = gateway.network().interfaces()[id];
        for (const DhcpRelay::Server& server : agent.servers) {
            emit({{"interface", interface.name},
                  {"state", state_of(interface)},
                  {"address", to_string(agent.address)},
                  {"server", to_string(server.address)},
                  {"requests", server.requests},
                  {"replies", server.replies}});
        }
    }
}

std::span<const MetricFamily> dhcp_relay_families() {
    return dhcp_metrics;
}

}  // namespace isthmus
