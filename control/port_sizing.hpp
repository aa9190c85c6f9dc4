// What the configured ports are opened with, and what they take of DPDK. It is known before DPDK is started.
#pragma once

#include "control/config/config.hpp"
#include "dataplane/ethernet/device.hpp"
#include "dataplane/fabric/reliable_settings.hpp"
#include "dataplane/verbs/settings.hpp"

namespace isthmus {

/// What a port's buffers and tables are sized for. A reload must stay within it.
struct PortRoom {
    std::size_t interfaces = 0;  // on an adapter; other ports take any number
    std::size_t reliable_pairs = 0;
};

/// What the configured ports need of DPDK.
struct PortNeeds {
    std::size_t memory = 0;
    unsigned in_send_queues = 0;  // buffers that the devices may keep
    bool pci = false;
    bool physical_addresses = false;
};

PortRoom room_needed(const config::Config& config, const config::Port& port);
/// With some to spare, for reloads.
PortRoom room_provided(const config::Config& config, const config::Port& port);

ReliableSettings reliable_settings(const config::Config& config, const config::Port& port);
VerbsSettings verbs_settings(const config::Config& config, const config::Port& port);
DeviceSettings device_settings(const config::Config& config, const config::Port& port);
/// Of one pool for all ports, where that is of use.
std::optional<Pool::Shape> common_pool_shape(const config::Config& config);

PortNeeds needs_of_ports(const config::Config& config);

}  // namespace isthmus
