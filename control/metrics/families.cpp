#include "control/metrics/families.hpp"

#include <rte_cycles.h>
#include <rte_version.h>

#include <ctime>

#include "control/access/access_counters.hpp"
#include "control/advertising/reports.hpp"
#include "control/connection/manager.hpp"
#include "control/dhcp/reports.hpp"
#include "control/failover/metrics.hpp"
#include "control/host/host_stack.hpp"
#include "control/host/kernel_routes.hpp"
#include "control/infiniband/fabric_administrator.hpp"
#include "control/ipoib/ipoib_link.hpp"
#include "control/multicast/metrics.hpp"
#include "control/proxy/proxy_status.hpp"
#include "control/reload/reloader.hpp"
#include "control/statistics.hpp"
#include "control/version.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "dataplane/verbs/verbs_port.hpp"

namespace isthmus {
namespace {

/// Adds samples that are all about one port, interface or worker.
struct Subject {
    Samples& samples;
    prometheus::ClientMetric::Label label;

    void add(double value) const { samples.add(value, {label}); }
    void add(double value, const char* name, const char* text) const { samples.add(value, {label, {name, text}}); }
};

// Each of these turns a function about one subject into a family's, about all that it applies to.

void ports(const Gateway& gateway, Samples& samples, const auto& collect) {
    for (std::size_t index = 0; index < gateway.ports().size(); ++index) {
        collect(index, Subject{samples, {"port", gateway.config().ports[index].name}});
    }
}

template <auto collect>
void each_port(const Gateway& gateway, Samples& samples) {
    ports(gateway, samples, [&](std::size_t index, const Subject& out) { collect(gateway.ports()[index], out); });
}

template <auto collect>
void each_sa_session(const Gateway& gateway, Samples& samples) {
    ports(gateway, samples, [&](std::size_t index, const Subject& out) {
        if (auto* const administrator = gateway.network().administrator(index)) {
            collect(administrator->session(), out);
        }
    });
}

template <auto collect>
void each_interface(const Gateway& gateway, Samples& samples) {
    for (const Interface& interface : gateway.network().interfaces()) {
        if (!interface.is_underlay) {
            collect(gateway, interface, Subject{samples, {"interface", interface.name}});
        }
    }
}

template <auto collect>
void each_ipoib_link(const Gateway& gateway, Samples& samples) {
    for (const Interface& interface : gateway.network().interfaces()) {
        if (const auto* const link = dynamic_cast<const IpoibLink*>(interface.link.get())) {
            collect(*link, Subject{samples, {"interface", interface.name}});
        }
    }
}

template <auto collect>
void each_worker(const Gateway& gateway, Samples& samples) {
    for (std::size_t worker = 0; worker < gateway.dataplane().worker_count(); ++worker) {
        Subject{samples, {"worker", std::to_string(worker)}}.add(collect(gateway.dataplane(), worker));
    }
}

void build_info(const Gateway& gateway, Samples& samples) {
    samples.add(1, {{"version", ISTHMUS_VERSION}, {"dpdk", rte_version()}, {"name", gateway.config().name}});
}

const std::time_t process_start = std::time(nullptr);

void start_time(const Gateway& /*gateway*/, Samples& samples) {
    samples.add(process_start);
}

void reloads(const Gateway& gateway, Samples& samples) {
    samples.add(gateway.reloader().counts().applied, {{"result", "applied"}});
    samples.add(gateway.reloader().counts().failed, {{"result", "failed"}});
}

void last_reload_failed(const Gateway& gateway, Samples& samples) {
    samples.add(gateway.reloader().counts().last_has_failed ? 1 : 0);
}

void port_up(const OpenPort& port, const Subject& out) {
    out.add(link_is_up(port) ? 1 : 0);
}

template <std::uint64_t PortStatistics::* counter>
void port_traffic(const OpenPort& port, const Subject& out) {
    out.add(port.statistics().*counter);
}

template <unsigned (Pool::*count)() const>
void port_buffers(const OpenPort& port, const Subject& out) {
    out.add((port.pool().*count)());
}

void port_restarts(const OpenPort& port, const Subject& out) {
    if (port.verbs != nullptr) {
        out.add(port.verbs->statistics().restarts);
    }
}

void interface_up(const Gateway& gateway, const Interface& interface, const Subject& out) {
    out.add(interface.link->is_up() ? 1 : 0, "port", gateway.config().ports[interface.port].name.c_str());
}

template <Traffic InterfaceCounters::* direction, std::uint64_t TrafficTotal::* unit>
void interface_traffic(const Gateway& gateway, const Interface& interface, const Subject& out) {
    out.add(total_traffic(gateway, interface, direction).*unit);
}

void drops(const Gateway& gateway, Samples& samples) {
    for_each_drop_total(gateway, [&](Drop reason, std::uint64_t packets) {
        samples.add(packets, {{"reason", std::string{name_of(reason)}}});
    });
}

void groups(const IpoibLink& link, const Subject& out) {
    out.add(link.group_statistics().groups);
}

void joins(const IpoibLink& link, const Subject& out) {
    const Groups::Statistics statistics = link.group_statistics();
    out.add(statistics.joined, "result", "joined");
    out.add(statistics.refused, "result", "refused");
    out.add(statistics.unanswered, "result", "unanswered");
}

template <std::uint64_t SaSession::Counters::* counter>
void sa_counter(const SaSession& session, const Subject& out) {
    out.add(session.counters().*counter);
}

void sa_failures(const SaSession& session, const Subject& out) {
    out.add(session.counters().refused, "cause", "refused");
    out.add(session.counters().unanswered, "cause", "unanswered");
    out.add(session.counters().unsent, "cause", "unsent");
}

void sa_latency(const SaSession& session, const Subject& out) {
    out.samples.add(session.latency().Collect(), {out.label});
}

void sa_open_requests(const SaSession& session, const Subject& out) {
    out.add(session.transactions().in_flight(), "state", "in-flight");
    out.add(session.transactions().queued(), "state", "queued");
}

void sa_silent(const SaSession& session, const Subject& out) {
    out.add(session.transactions().is_silent() ? 1 : 0);
}

void table_entries(const Gateway& gateway, Samples& samples) {
    const Network& network = gateway.network();
    samples.add(network.routes().all().size(), {{"table", "routes"}});
    samples.add(network.neighbors().cache().entries().size(), {{"table", "neighbors"}});
    samples.add(gateway.config().interfaces.size(), {{"table", "interfaces"}});
    samples.add(network.vrfs().size(), {{"table", "vrfs"}});
}

void table_limits(const Gateway& gateway, Samples& samples) {
    samples.add(gateway.config().neighbor_cache.size, {{"table", "neighbors"}});
    samples.add(config::max_interfaces, {{"table", "interfaces"}});
    samples.add(config::max_vrfs, {{"table", "vrfs"}});
}

template <auto collect>
void each_kernel_table(const Gateway& gateway, Samples& samples) {
    for (const KernelRoutes* const table : gateway.network().host_stack().kernel_tables()) {
        const KernelRoutes::Status status = table->status();
        collect(status, Subject{samples, {"vrf", gateway.network().vrfs().at(status.vrf)}});
    }
}

void kernel_routes(const KernelRoutes::Status& status, const Subject& out) {
    out.add(status.learned, "state", "learned");
    out.add(status.skipped, "state", "skipped");
}

template <auto field>
void kernel_table_value(const KernelRoutes::Status& status, const Subject& out) {
    out.add(status.*field);
}

template <std::size_t (Connections::*count)() const>
void connections(const IpoibLink& link, const Subject& out) {
    if (link.connections().limit() != 0) {
        out.add((link.connections().*count)());
    }
}

template <Counter ConnectionSet::Totals::* counter>
void rc_counter(const OpenPort& port, const Subject& out) {
    if (const auto* const transport = dynamic_cast<const SoftTransport*>(port.fabric.get())) {
        out.add(transport->reliable().total(counter));
    }
}

void rc_failures(const Gateway& gateway, Samples& samples) {
    ports(gateway, samples, [&](std::size_t index, const Subject& out) {
        if (const auto* const manager = dynamic_cast<const ConnectionManager*>(gateway.network().connector(index))) {
            out.add(manager->failures().retries_exceeded, "cause", "retries_exceeded");
            out.add(manager->failures().rnr_retries_exceeded, "cause", "rnr_retries_exceeded");
            out.add(manager->failures().other, "cause", "other");
        }
    });
}

template <Counter WorkerCounters::* counter>
double worker_counter(const Dataplane& dataplane, std::size_t worker) {
    return (dataplane.counters(worker).*counter).get();
}

double worker_busy_time(const Dataplane& dataplane, std::size_t worker) {
    return worker_counter<&WorkerCounters::busy_cycles>(dataplane, worker) / rte_get_tsc_hz();
}

double worker_held_packets(const Dataplane& dataplane, std::size_t worker) {
    return dataplane.held_packets(worker);
}

template <unsigned (Pool::*count)() const>
void pool_buffers(const Gateway& gateway, Samples& samples) {
    for (const auto& [name, pool] : own_pools(gateway)) {
        samples.add((pool->*count)(), {{"pool", name}});
    }
}

constexpr auto core_metrics = std::to_array<MetricFamily>({
    {"isthmus_build_info", metric::gauge, "Always 1. The labels have the versions and the instance's name.",
     build_info},
    {"isthmus_start_time_seconds", metric::gauge, "When the gateway started, since the epoch.", start_time},
    {"isthmus_reloads_total", metric::counter, "Reloads of the configuration, without dry runs.", reloads},
    {"isthmus_last_reload_failed", metric::gauge, "Whether the last reload left the old configuration in place.",
     last_reload_failed},

    {"isthmus_port_up", metric::gauge, "Whether the link is up.", each_port<port_up>},
    {"isthmus_port_rx_packets_total", metric::counter, "Frames that the device has received.",
     each_port<port_traffic<&PortStatistics::rx_packets>>},
    {"isthmus_port_rx_bytes_total", metric::counter, "Bytes that the device has received.",
     each_port<port_traffic<&PortStatistics::rx_bytes>>},
    {"isthmus_port_tx_packets_total", metric::counter, "Frames that the device has sent.",
     each_port<port_traffic<&PortStatistics::tx_packets>>},
    {"isthmus_port_tx_bytes_total", metric::counter, "Bytes that the device has sent.",
     each_port<port_traffic<&PortStatistics::tx_bytes>>},
    {"isthmus_port_buffers", metric::gauge, "The size of the port's pool.", each_port<port_buffers<&Pool::size>>},
    {"isthmus_port_buffers_in_use", metric::gauge, "Buffers taken from the port's pool.",
     each_port<port_buffers<&Pool::in_use>>},
    {"isthmus_port_restarts_total", metric::counter, "Restarts of an adapter's queue pairs.", each_port<port_restarts>},

    {"isthmus_interface_up", metric::gauge, "Whether the interface is up.", each_interface<interface_up>},
    {"isthmus_interface_rx_packets_total", metric::counter, "Packets received.",
     each_interface<interface_traffic<&InterfaceCounters::received, &TrafficTotal::packets>>},
    {"isthmus_interface_rx_bytes_total", metric::counter, "Bytes received, without link headers.",
     each_interface<interface_traffic<&InterfaceCounters::received, &TrafficTotal::bytes>>},
    {"isthmus_interface_tx_packets_total", metric::counter, "Packets sent.",
     each_interface<interface_traffic<&InterfaceCounters::sent, &TrafficTotal::packets>>},
    {"isthmus_interface_tx_bytes_total", metric::counter, "Bytes sent, without link headers.",
     each_interface<interface_traffic<&InterfaceCounters::sent, &TrafficTotal::bytes>>},
    {"isthmus_dropped_packets_total", metric::counter, "Packets that did not leave.", drops},

    {"isthmus_multicast_groups", metric::gauge, "IPoIB groups that are joined or wanted.", each_ipoib_link<groups>},
    {"isthmus_multicast_joins_total", metric::counter, "Attempts to join an IPoIB group.", each_ipoib_link<joins>},

    {"isthmus_sa_requests_total", metric::counter, "Requests for the subnet administrator.",
     each_sa_session<sa_counter<&SaSession::Counters::requests>>},
    {"isthmus_sa_tx_datagrams_total", metric::counter, "Datagrams sent to the subnet administrator, with repeats.",
     each_sa_session<sa_counter<&SaSession::Counters::sent>>},
    {"isthmus_sa_failures_total", metric::counter, "Requests for the subnet administrator that failed.",
     each_sa_session<sa_failures>},
    {"isthmus_sa_latency_seconds", metric::histogram, "From a request to its answer, with queueing and repeats.",
     each_sa_session<sa_latency>},
    {"isthmus_sa_open_requests", metric::gauge, "Requests that wait for the subnet administrator.",
     each_sa_session<sa_open_requests>},
    {"isthmus_sa_silent", metric::gauge, "Whether the subnet administrator has stopped answering.",
     each_sa_session<sa_silent>},

    {"isthmus_table_entries", metric::gauge, "Entries in a table.", table_entries},
    {"isthmus_table_limit", metric::gauge, "The most entries that a table takes.", table_limits},

    {"isthmus_rc_connections", metric::gauge, "Queue pairs of connected mode.",
     each_ipoib_link<connections<&Connections::count>>},
    {"isthmus_rc_connection_limit", metric::gauge, "The most queue pairs of connected mode.",
     each_ipoib_link<connections<&Connections::limit>>},
    {"isthmus_rc_retransmissions_total", metric::counter, "Packets that reliable connections have sent again.",
     each_port<rc_counter<&ConnectionSet::Totals::retransmissions>>},
    {"isthmus_rc_rx_cnps_total", metric::counter, "Congestion notifications received.",
     each_port<rc_counter<&ConnectionSet::Totals::notifications_received>>},
    {"isthmus_rc_tx_cnps_total", metric::counter, "Congestion notifications sent.",
     each_port<rc_counter<&ConnectionSet::Totals::notifications_sent>>},
    {"isthmus_rc_failures_total", metric::counter, "Reliable connections that the transport has ended.", rc_failures},

    {"isthmus_kernel_routes", metric::gauge, "Routes of the VRF's kernel table.", each_kernel_table<kernel_routes>},
    {"isthmus_kernel_table_overflow", metric::gauge, "Whether routes of the kernel table are ignored for lack of room.",
     each_kernel_table<kernel_table_value<&KernelRoutes::Status::has_overflowed>>},
    {"isthmus_kernel_table_reads_total", metric::counter, "Times that the whole kernel table has been read.",
     each_kernel_table<kernel_table_value<&KernelRoutes::Status::listings>>},

    {"isthmus_pool_buffers", metric::gauge, "The size of a pool that belongs to no port.", pool_buffers<&Pool::size>},
    {"isthmus_pool_buffers_in_use", metric::gauge, "Buffers taken from that pool.", pool_buffers<&Pool::in_use>},

    {"isthmus_worker_busy_seconds_total", metric::counter, "Time in rounds that had work.",
     each_worker<worker_busy_time>},
    {"isthmus_worker_packets_total", metric::counter, "Frames taken from devices.",
     each_worker<worker_counter<&WorkerCounters::packets>>},
    {"isthmus_worker_bursts_total", metric::counter, "Bursts taken from devices.",
     each_worker<worker_counter<&WorkerCounters::bursts>>},
    {"isthmus_worker_handed_packets_total", metric::counter, "Packets taken over from other workers.",
     each_worker<worker_counter<&WorkerCounters::handed_packets>>},
    {"isthmus_worker_held_packets", metric::gauge, "Packets that wait for resolution.",
     each_worker<worker_held_packets>},
});

}  // namespace

std::span<const MetricFamily> metric_families() {
    static const std::vector<MetricFamily> all = [] {
        std::vector<MetricFamily> joined;
        for (const std::span<const MetricFamily> part : {
                 std::span<const MetricFamily>{core_metrics},
                 access_families(),
                 dhcp_relay_families(),
                 router_advertisement_families(),
                 failover_families(),
                 multicast_families(),
                 neighbor_proxy_families(),
             }) {
            joined.insert(joined.end(), part.begin(), part.end());
        }
        return joined;
    }();
    return all;
}

}  // namespace isthmus
