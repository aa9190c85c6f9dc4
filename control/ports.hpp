// Opens the configured ports.
#pragma once

#include "control/config/config.hpp"
#include "dataplane/dataplane.hpp"
#include "dataplane/ethernet/ethernet_port.hpp"
#include "dataplane/ipoib/ipoib_port.hpp"

namespace isthmus {

/// The layers of one configured port. An `ethernet` port has only the first.
struct OpenPort {
    std::unique_ptr<EthernetPort> ethernet;
    std::unique_ptr<FabricPort> fabric;
    std::unique_ptr<IpoibPort> ipoib;
    std::vector<GidIndex> gids;  // in the order of the configuration

    bool is_infiniband() const { return fabric && fabric->link_layer() == LinkLayer::infiniband; }
    Port& top() const { return ipoib ? static_cast<Port&>(*ipoib) : *ethernet; }
};

DeviceSettings device_settings(const config::Config& config, const config::Port& port);

/// What can be found wrong with the ports before DPDK is started, and so before anything is changed.
Result<> check_ports(const config::Config& config);
Result<OpenPort> open_port(const config::Config& config, const config::Port& port, Dataplane& dataplane);

/// An error about something in the configuration, with its place.
Error error_at(const config::Config& config, const config::Position& position, std::string_view subject,
               const Error& cause);

}  // namespace isthmus
