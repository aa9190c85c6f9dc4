// Which of a device's features a port uses.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/result.hpp"

struct rte_eth_conf;
struct rte_eth_dev_info;

namespace isthmus {

struct DeviceSettings;

struct DevicePlan {
    std::uint16_t rx_queues = 1;
    std::uint16_t tx_queues = 1;
    std::uint16_t mtu = 0;            // zero if the device has no such setting
    std::uint64_t rss_types = 0;      // zero without RSS
    std::uint16_t most_segments = 1;  // of a chain that it is given
    /// RTE_MBUF_F_RX_IP_CKSUM_GOOD proves that it has checked the outermost header. Otherwise the flag is ignored.
    bool checks_ipv4 = false;
    /// It passes only the VLANs that it has been told of.
    bool filters_vlans = false;
    /// It is given only direct, unshared buffers of its own pool.
    bool fast_free = false;

    rte_eth_conf configuration() const;
    /// Their names in `show ports`.
    std::vector<std::string> offloads() const;
};

/// Asks nothing of the device or the machine.
Result<DevicePlan> plan_device(const rte_eth_dev_info& info, const DeviceSettings& settings);

}  // namespace isthmus
