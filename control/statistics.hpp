// The figures that `show` and the metrics both report, gathered from the workers and the devices.
#pragma once

#include "control/gateway.hpp"

namespace isthmus {

struct TrafficTotal {
    std::uint64_t packets = 0;
    std::uint64_t bytes = 0;
};

inline TrafficTotal total_traffic(const Gateway& gateway, const Interface& interface,
                                  Traffic InterfaceCounters::* direction) {
    TrafficTotal total;
    for (std::size_t worker = 0; worker < gateway.dataplane().worker_count(); ++worker) {
        const Traffic& traffic =
            gateway.dataplane().counters(worker).interfaces[static_cast<std::size_t>(interface.id)].*direction;
        total.packets += traffic.packets.get();
        total.bytes += traffic.bytes.get();
    }
    return total;
}

/// Calls `take(reason, packets)` for every reason.
void for_each_drop_total(const Gateway& gateway, const auto& take) {
    DropCounters by_devices;
    for (const OpenPort& port : gateway.ports()) {
        const PortStatistics statistics = port.statistics();
        by_devices.add(Drop::device_rx_missed, statistics.rx_missed);
        by_devices.add(Drop::device_rx_error, statistics.rx_errors);
        by_devices.add(Drop::device_tx_error, statistics.tx_errors);
    }
    for (std::size_t index = 0; index < drop_count; ++index) {
        const auto reason = static_cast<Drop>(index);
        take(reason, gateway.dataplane().dropped(reason) + by_devices.get(reason));
    }
}

/// Those that belong to no port, with their names.
inline std::array<std::pair<const char*, const Pool*>, 2> own_pools(const Gateway& gateway) {
    return {{{"control", &gateway.dataplane().channel().pool()}, {"spare", &gateway.dataplane().spare_pool()}}};
}

inline bool link_is_up(const OpenPort& port) {
    return port.is_infiniband() || port.verbs != nullptr ? port.fabric->check_active().has_value()
                                                         : port.ethernet->device().link_is_up();
}

}  // namespace isthmus
