// Opens the configured ports.
#pragma once

#include "control/error_at.hpp"
#include "control/port_sizing.hpp"
#include "dataplane/dataplane.hpp"
#include "dataplane/ethernet/ethernet_port.hpp"
#include "dataplane/ipoib/ipoib_port.hpp"

namespace isthmus {

class SoftTransport;
class VerbsPort;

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

std::vector<Buffer> identities_of(const std::vector<OpenPort>& ports);

/// What can be found wrong with a port before DPDK is started, and so before anything is changed.
Result<> check_port(const config::Config& config, const config::Port& port);
/// Adds them to `ports`, whose owner stops them all before it destroys any.
Result<> open_ports(const config::Config& config, Dataplane& dataplane, std::vector<OpenPort>& ports);

}  // namespace isthmus
