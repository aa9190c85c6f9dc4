// A DPDK Ethernet device, set up and started, with its buffers.
#pragma once

#include <vector>

#include "dataplane/dpdk/pool.hpp"
#include "dataplane/ethernet/device_plan.hpp"
#include "dataplane/ethernet/driver.hpp"
#include "dataplane/ethernet/packet_sockets.hpp"
#include "dataplane/port_statistics.hpp"

namespace isthmus {

struct DeviceSettings {
    std::string device;
    std::optional<MacAddress> mac;
    std::uint16_t mtu = 1500;
    std::vector<std::size_t> workers;  // those that own its queues
    std::size_t worker_count = 1;      // of the gateway
    std::optional<std::uint16_t> queues;
    unsigned in_adapters = 0;  // buffers that adapters' send queues and reliable connections may keep
    bool chains_are_rare = false;
    /// If every port of the gateway receives into one pool. Otherwise the device makes its own.
    std::shared_ptr<const Pool> common_pool;

    /// How many buffers its queues may keep, each way. A NIC frees a sent one only when it needs the descriptor.
    unsigned buffers_in_queues() const;
    Pool::Shape pool_shape() const;
};

class Device {
public:
    /// Driver::check() comes first.
    static Result<std::unique_ptr<Device>> open(const DeviceSettings& settings);
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    ~Device();

    void stop();

    /// Lets such frames through, by filters or else by letting everything through. Workers filter in any case.
    void accept(const MacAddress& mac, VlanId vlan = {});
    /// Takes the MAC out of the filters, if it is there.
    void forget(const MacAddress& mac) const;

    bool link_is_up() const;
    PortStatistics statistics() const;

    const DeviceSettings& settings() const { return settings_; }
    std::uint16_t id() const { return id_; }
    const std::string& driver_name() const { return driver_name_; }
    const MacAddress& mac() const { return mac_; }
    const DevicePlan& plan() const { return plan_; }
    const Pool& pool() const { return *pool_; }

private:
    Device(const DeviceSettings& settings, std::uint16_t id, PacketSockets sockets);
    Result<> configure();
    Result<> start();
    void spread_evenly(std::uint16_t table_size) const;

    DeviceSettings settings_;
    Driver driver_;
    std::uint16_t id_;
    PacketSockets sockets_;
    std::shared_ptr<const Pool> pool_;
    std::string driver_name_;
    MacAddress mac_;
    DevicePlan plan_;
    bool made_promiscuous_ = false;
};

}  // namespace isthmus
