#include "dataplane/ethernet/device_plan.hpp"

#include <rte_ethdev.h>

#include <algorithm>
#include <bit>

#include "dataplane/ethernet/device.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

// Like flow_hash(): addresses and ports, and for fragments only addresses. RoCEv1 is not IP, and keeps to one queue.
constexpr std::uint64_t flow_types = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP;

bool is_virtio(const rte_eth_dev_info& info) {
    return std::string_view{info.driver_name}.starts_with("net_virtio");
}

/// The drivers of Intel's NICs, and others, take the lack of an error for a good checksum, even if the NIC has not
/// looked, and in a tunnel they speak of the inner header. So only drivers that are known to do neither are believed.
bool checks_ipv4(const rte_eth_dev_info& info) {
    const std::string_view name = info.driver_name;
    return (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM) != 0 &&
           (name.starts_with("mlx5_") || name == "net_bnxt");
}

Result<> plan_queues(const rte_eth_dev_info& info, const DeviceSettings& settings, DevicePlan& plan) {
    const Driver driver{settings.device};
    const std::uint64_t rss_types = driver.is_software() ? 0 : info.flow_type_rss_offloads & flow_types;
    // Behind virtio and the virtual devices is something else that spreads the frames.
    const bool can_spread = rss_types != 0 || !driver.is_pci() || is_virtio(info);
    if (!can_spread && settings.queues > 1) {
        return fail("`queues` is {}, and the {} driver has no RSS to fill more than one; leave it out",
                    *settings.queues, info.driver_name);
    }
    auto wanted = static_cast<std::uint16_t>(can_spread && !driver.prefers_one_queue() ? settings.workers.size() : 1);
    if (std::string_view{info.driver_name} == "net_vmxnet3") {
        wanted = std::bit_floor(wanted);  // before its version 6, it refuses other numbers
    }
    wanted = driver.has_fixed_queues() ? UINT16_MAX : settings.queues.value_or(wanted);
    plan.rx_queues = std::min(wanted, info.max_rx_queues);
    plan.tx_queues = std::min(wanted, info.max_tx_queues);
    if (settings.queues && plan.rx_queues != *settings.queues) {
        return fail("`queues` is {}, and the device has {}; change one to match", *settings.queues, plan.rx_queues);
    }
    plan.rss_types = plan.rx_queues > 1 ? rss_types : 0;
    return {};
}

void plan_sending(const rte_eth_dev_info& info, const DeviceSettings& settings, DevicePlan& plan) {
    // A NIC that must expect chains loses its vector routine, and mlx5 its fast free. Copying a rare one costs less.
    const bool copies_chains = settings.chains_are_rare && Driver{settings.device}.is_pci();
    if (!copies_chains && (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0) {
        plan.most_segments = std::max<std::uint16_t>(info.tx_desc_lim.nb_mtu_seg_max, 1);
    }
    plan.fast_free =
        copies_chains && settings.common_pool && (info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0;
}

}  // namespace

rte_eth_conf DevicePlan::configuration() const {
    rte_eth_conf conf{};
    conf.rxmode.mtu = mtu;
    conf.rxmode.mq_mode = rss_types != 0 ? RTE_ETH_MQ_RX_RSS : RTE_ETH_MQ_RX_NONE;
    conf.rx_adv_conf.rss_conf.rss_hf = rss_types;
    conf.rxmode.offloads = checks_ipv4 ? RTE_ETH_RX_OFFLOAD_IPV4_CKSUM : 0;
    conf.rxmode.offloads |= filters_vlans ? RTE_ETH_RX_OFFLOAD_VLAN_FILTER : 0;
    conf.txmode.offloads =
        (most_segments > 1 ? RTE_ETH_TX_OFFLOAD_MULTI_SEGS : 0) | (fast_free ? RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE : 0);
    return conf;
}

std::vector<std::string> DevicePlan::offloads() const {
    std::vector<std::string> names;
    for (const auto& [name, is_on] : {std::pair{"rss", rss_types != 0},
                                      {"rx-ipv4-checksum", checks_ipv4},
                                      {"multi-segment", most_segments > 1},
                                      {"fast-free", fast_free}}) {
        if (is_on) {
            names.emplace_back(name);
        }
    }
    return names;
}

Result<DevicePlan> plan_device(const rte_eth_dev_info& info, const DeviceSettings& settings) {
    const Driver driver{settings.device};
    DevicePlan plan{.checks_ipv4 = checks_ipv4(info)};
    // virtio's filter cannot be turned off, and at first it passes no VLAN.
    plan.filters_vlans = is_virtio(info) && (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) != 0;
    if (!driver.is_software()) {
        const unsigned longest =
            std::min<unsigned>(info.max_mtu, info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
        if (settings.mtu > longest) {
            return fail("mtu {} is more than the {} driver carries ({}); lower it", settings.mtu, info.driver_name,
                        longest);
        }
        plan.mtu = std::max<std::uint16_t>(settings.mtu, RTE_ETHER_MTU);
    }
    plan_sending(info, settings, plan);
    return plan_queues(info, settings, plan).map([&] { return plan; });
}

}  // namespace isthmus
