// Opens the configured ports.
#pragma once

#include "control/config/config.hpp"
#include "dataplane/dataplane.hpp"
#include "dataplane/ethernet/ethernet_port.hpp"
#include "dataplane/fabric/reliable_settings.hpp"
#include "dataplane/ipoib/ipoib_port.hpp"

namespace isthmus {

class SoftTransport;
class VerbsPort;

/// What a port's buffers and tables are sized for. A reload must stay within it.
struct PortRoom {
    std::size_t interfaces = 0;  // on an adapter; other ports take any number
    std::size_t reliable_pairs = 0;
};

/// The layers of one configured port. An `ethernet` port has only the first, and a `verbs` port all but that.
struct OpenPort {
    std::unique_ptr<EthernetPort> ethernet;
    std::unique_ptr<FabricPort> fabric;
    std::unique_ptr<IpoibPort> ipoib;
    VerbsPort* verbs = nullptr;         // the fabric, if it is an adapter
    SoftTransport* roce = nullptr;      // or software RoCE
    std::vector<GidIndex> gids;         // in the order of the configuration
    std::optional<unsigned> numa_node;  // of its NIC or adapter
    PortRoom room;

    bool is_infiniband() const { return fabric && fabric->link_layer() == LinkLayer::infiniband; }
    Port& top() const { return ipoib ? static_cast<Port&>(*ipoib) : *ethernet; }
    /// Its MAC or its GUID.
    Buffer identity() const;
    PortStatistics statistics() const;
    const Pool& pool() const;
    /// Whether the entries fit one table, now that the port's MAC is known.
    Result<> check_gids(const config::Config& config, const config::Port& port) const;
    /// RoCE, after that check. Those that are in both lists keep their indexes.
    void change_gids(const std::vector<config::GidEntry>& before, const std::vector<config::GidEntry>& after);
    /// Once the workers have ended: takes back the buffers that the device holds.
    void stop() const;
};

/// What the configured ports need of DPDK.
struct PortNeeds {
    std::size_t memory = 0;
    unsigned in_send_queues = 0;  // buffers that the devices may keep
    bool pci = false;
    bool physical_addresses = false;
};

std::vector<Buffer> identities_of(const std::vector<OpenPort>& ports);
PortRoom room_needed(const config::Config& config, const config::Port& port);
ReliableSettings reliable_settings(const config::Config& config, const config::Port& port);
PortNeeds needs_of_ports(const config::Config& config);

/// What can be found wrong with a port before DPDK is started, and so before anything is changed.
Result<> check_port(const config::Config& config, const config::Port& port);
/// Adds them to `ports`, whose owner stops them all before it destroys any.
Result<> open_ports(const config::Config& config, Dataplane& dataplane, std::vector<OpenPort>& ports);

/// An error about something in the configuration, with its place.
Error error_at(const config::Config& config, const config::Position& position, std::string_view subject,
               const Error& cause);

}  // namespace isthmus
