#include "dataplane/ethernet/device.hpp"

#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "dataplane/dpdk/eal.hpp"
#include "dataplane/worker/limits.hpp"
#include "lib/base/bits.hpp"
#include "lib/base/format.hpp"
#include "lib/net/ethernet.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus {
namespace {

constexpr std::uint16_t descriptors = limits::descriptors;
constexpr unsigned largest_buffer = UINT16_MAX - RTE_PKTMBUF_HEADROOM;

std::string cause_of(int status) {
    const std::string logged = Eal::take_error();
    return logged.empty() ? rte_strerror(std::abs(status)) : logged;
}

std::optional<std::uint16_t> find_port(const std::string& device) {
    std::uint16_t id = 0;
    if (rte_eth_dev_get_port_by_name(device.substr(0, device.find(',')).c_str(), &id) == 0) {
        return id;
    }
    rte_dev_iterator iterator{};
    RTE_ETH_FOREACH_MATCHING_DEV(id, device.c_str(), &iterator) {
        rte_eth_iterator_cleanup(&iterator);
        return id;
    }
    return std::nullopt;
}

}  // namespace

unsigned DeviceSettings::buffers_in_queues() const {
    return Driver{device}.is_software() ? 0 : queues.value_or(workers.size()) * descriptors;
}

Pool::Shape DeviceSettings::pool_shape() const {
    const Driver driver{device};
    const std::size_t count = buffers_in_queues() + in_adapters + limits::buffers_beyond_receiving(worker_count);

    constexpr unsigned around_payload = largest_ethernet_header + roce_overhead + RTE_ETHER_CRC_LEN;
    const unsigned size =
        std::max(std::max<unsigned>(mtu, largest_ib_mtu) + around_payload, driver.least_buffer_size());
    // Some NICs use their buffers in whole kibibytes.
    const unsigned rounded = driver.is_software() ? size : RTE_ALIGN_CEIL(size, 1024);
    return {static_cast<unsigned>(count), std::min(rounded, largest_buffer)};
}

Result<std::unique_ptr<Device>> Device::open(const DeviceSettings& settings) {
    const Driver driver{settings.device};
    if (const Result<> cleared = driver.clear_socket_path(); !cleared) {
        return failure_of(cleared);
    }
    Eal::take_error();
    int status = 0;
    PacketSockets sockets = PacketSockets::opened_by([&] { status = rte_dev_probe(settings.device.c_str()); });
    const auto id = find_port(settings.device);  // extra EAL arguments may have made it already
    if (!id) {
        return fail("cannot open the device ({}); {}", cause_of(status < 0 ? status : ENODEV), driver.probe_remedy());
    }
    Eal::take_error();
    std::unique_ptr<Device> device{new Device{settings, *id, std::move(sockets)}};
    return device->configure().and_then([&] { return device->start(); }).map([&] { return std::move(device); });
}

Device::Device(const DeviceSettings& settings, std::uint16_t id, PacketSockets sockets)
    : settings_(settings),
      driver_(settings.device),
      id_(id),
      sockets_(std::move(sockets)),
      pool_(settings.common_pool ? settings.common_pool
                                 : std::make_shared<Pool>(settings.pool_shape(), rte_eth_dev_socket_id(id))) {
    rte_ether_addr own{};
    rte_eth_macaddr_get(id_, &own);
    mac_ = settings.mac.value_or(load<MacAddress>(own.addr_bytes));
}

Device::~Device() {
    stop();
    rte_eth_dev_close(id_);
}

void Device::stop() {
    if (std::exchange(made_promiscuous_, false)) {
        rte_eth_promiscuous_disable(id_);  // a kernel interface would stay so
    }
    rte_eth_dev_stop(id_);
}

Result<> Device::configure() {
    rte_eth_dev_info info{};
    rte_eth_dev_info_get(id_, &info);
    driver_name_ = info.driver_name;
    if (mac_ == MacAddress{} || mac_.is_multicast()) {
        return fail("the device has no usable MAC; give the port a `mac`");
    }

    const Result<DevicePlan> plan = plan_device(info, settings_);
    if (!plan) {
        return failure_of(plan);
    }
    plan_ = *plan;
    const rte_eth_conf conf = plan_.configuration();
    if (const int status = rte_eth_dev_configure(id_, plan_.rx_queues, plan_.tx_queues, &conf); status != 0) {
        return fail("the {} driver refuses {} queues with mtu {}: {}", driver_name_, plan_.rx_queues, settings_.mtu,
                    cause_of(status));
    }
    // Some drivers act on the MTU only when it is set a second time, this way.
    const int status = plan_.mtu > RTE_ETHER_MTU ? rte_eth_dev_set_mtu(id_, plan_.mtu) : 0;
    if (status != 0 && status != -ENOTSUP) {
        return fail("the {} driver refuses mtu {} ({}); lower it", driver_name_, settings_.mtu, cause_of(status));
    }
    return {};
}

Result<> Device::start() {
    std::uint16_t rx_size = descriptors;
    std::uint16_t tx_size = descriptors;
    int status = rte_eth_dev_adjust_nb_rx_tx_desc(id_, &rx_size, &tx_size);
    const auto socket = static_cast<unsigned>(pool_->get()->socket_id);  // the device's node, if that has memory
    for (std::uint16_t queue = 0; status == 0 && queue < plan_.rx_queues; ++queue) {
        status = rte_eth_rx_queue_setup(id_, queue, rx_size, socket, nullptr, pool_->get());
    }
    for (std::uint16_t queue = 0; status == 0 && queue < plan_.tx_queues; ++queue) {
        status = rte_eth_tx_queue_setup(id_, queue, tx_size, socket, nullptr);
    }
    if (status == 0) {
        status = rte_eth_dev_start(id_);
    }
    if (status != 0) {
        return fail("the device did not start ({}); {}", cause_of(status), driver_.probe_remedy());
    }
    // Starting restores the driver's own MAC, so these come after it.
    rte_eth_dev_info info{};
    rte_eth_dev_info_get(id_, &info);
    if (plan_.rss_types != 0 && !std::has_single_bit(plan_.rx_queues)) {
        spread_evenly(info.reta_size);
    }
    driver_.separate_kernel_mac(info.if_index, mac_);
    accept(mac_);
    if (driver_.is_software() || rte_eth_allmulticast_enable(id_) != 0) {
        accept(broadcast_mac);
    }
    return {};
}

// A driver's own redirection table may reach only a power of two of the queues. It stays if it cannot be replaced.
void Device::spread_evenly(std::uint16_t table_size) const {
    std::vector<rte_eth_rss_reta_entry64> table((table_size + RTE_ETH_RETA_GROUP_SIZE - 1) / RTE_ETH_RETA_GROUP_SIZE);
    for (unsigned entry = 0; entry < table_size; ++entry) {
        rte_eth_rss_reta_entry64& group = table[entry / RTE_ETH_RETA_GROUP_SIZE];
        group.mask |= std::uint64_t{1} << entry % RTE_ETH_RETA_GROUP_SIZE;
        group.reta[entry % RTE_ETH_RETA_GROUP_SIZE] = entry % plan_.rx_queues;
    }
    if (!table.empty()) {
        rte_eth_dev_rss_reta_update(id_, table.data(), table_size);
    }
}

void Device::accept(const MacAddress& mac, VlanId vlan) {
    auto address = load<rte_ether_addr>(mac.bytes.data());
    const bool filtered = !driver_.is_software() && !mac.is_multicast() &&
                          rte_eth_dev_mac_addr_add(id_, &address, 0) == 0 &&
                          (!plan_.filters_vlans || rte_eth_dev_vlan_filter(id_, vlan.value, 1) == 0);
    if (!filtered && rte_eth_promiscuous_get(id_) != 1) {
        made_promiscuous_ = rte_eth_promiscuous_enable(id_) == 0;
    }
}

void Device::forget(const MacAddress& mac) const {
    if (auto address = load<rte_ether_addr>(mac.bytes.data()); !driver_.is_software() && mac != mac_) {
        rte_eth_dev_mac_addr_remove(id_, &address);
    }
}

bool Device::link_is_up() const {
    if (const auto known = driver_.kernel_link_state()) {
        return *known;
    }
    rte_eth_link link{};
    return rte_eth_link_get_nowait(id_, &link) != 0 || link.link_status == RTE_ETH_LINK_UP;
}

PortStatistics Device::statistics() const {
    rte_eth_stats stats{};
    rte_eth_stats_get(id_, &stats);
    return {stats.ipackets, stats.ibytes, stats.imissed + sockets_.missed(), stats.ierrors, stats.opackets,
            stats.obytes,   stats.oerrors};
}

}  // namespace isthmus
