// Takes the place of DPDK's Ethernet devices. Every machine numbers its own from zero.
#include <rte_ethdev.h>

#include "dataplane/dpdk/mbuf.hpp"
#include "tests/virtual/frames.hpp"
#include "tests/virtual/hardware.hpp"

namespace isthmus::simulation {
namespace {

// What DPDK passes to a device's routines. The address tells the device.
std::array<void*, std::tuple_size_v<decltype(Hardware::nics)>> device_queues;

Nic& nic_of(void* queue) {
    return Hardware::current->nics.at(static_cast<void**>(queue) - device_queues.data());
}

rte_mbuf* fill_buffer(const Nic& nic, Bytes bytes, const Frame& frame, Tag tag) {
    const auto size = frame.shape == Shape::plain ? std::nullopt : std::optional{bytes.size()};
    rte_mbuf* const mbuf = take_buffer(nic.pool, size, tag);
    if (mbuf != nullptr) {
        std::ranges::copy(bytes, put(mbuf, mbuf, bytes.size()));
    }
    return mbuf;
}

/// Null if the device cannot take it.
rte_mbuf* to_mbuf(const Nic& nic, const Frame& frame) {
    const Bytes bytes = *frame.bytes;
    if (bytes.size() > rte_pktmbuf_data_room_size(nic.pool) - std::size_t{RTE_PKTMBUF_HEADROOM}) {
        return nullptr;
    }
    const std::size_t head = frame.shape == Shape::chained ? bytes.size() - bytes.size() / 4 : bytes.size();
    rte_mbuf* const mbuf = fill_buffer(nic, bytes.first(head), frame, frame.tag);
    if (mbuf == nullptr) {
        return nullptr;
    }
    if (rte_mbuf* const rest = head != bytes.size() ? fill_buffer(nic, bytes.subspan(head), frame, 0) : nullptr) {
        rte_pktmbuf_chain(mbuf, rest);
    }
    if (frame.shape == Shape::stripped && mbuf->data_len >= largest_ethernet_header) {
        rte_vlan_strip(mbuf);
    }
    return mbuf;
}

std::uint16_t receive_frames(void* queue, rte_mbuf** space, std::uint16_t most) {
    Nic& nic = nic_of(queue);
    std::uint16_t count = 0;
    for (; count < most && !nic.queue.empty(); nic.queue.pop_front()) {
        space[count] = to_mbuf(nic, nic.queue.front());
        nic.missed += space[count] == nullptr ? 1 : 0;
        count += space[count] == nullptr ? 0 : 1;
    }
    return count;
}

std::uint16_t send_frames(void* queue, rte_mbuf** frames, std::uint16_t count) {
    for (rte_mbuf* const frame : std::span{frames, count}) {
        rte_mbuf_sanity_check(frame, 1);
        // A connection answers for its messages until they are acknowledged.
        if (!is_of_connection(nic_of(queue).sent.emplace_back(copy_from_mbuf(frame)))) {
            for (rte_mbuf* segment = frame; segment != nullptr; segment = segment->next) {
                note_sent(segment);
            }
        }
        rte_pktmbuf_free(frame);
    }
    return count;
}

}  // namespace
}  // namespace isthmus::simulation

using isthmus::simulation::Hardware;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
int rte_eth_dev_get_port_by_name(const char* name, std::uint16_t* id) {
    *id = std::string_view{name}.back() - '0';
    return 0;
}

int rte_eth_dev_info_get(std::uint16_t, rte_eth_dev_info* info) {
    *info = {.driver_name = "simulated", .max_rx_queues = 1, .max_tx_queues = 1};
    info->tx_offload_capa = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    info->tx_desc_lim.nb_mtu_seg_max = UINT16_MAX;
    return 0;
}

int rte_eth_rx_queue_setup(std::uint16_t id, std::uint16_t, std::uint16_t, unsigned, const rte_eth_rxconf*,
                           rte_mempool* pool) {
    using namespace isthmus::simulation;
    static void* no_callback = nullptr;
    Hardware::current->nics.at(id).pool = pool;
    device_queues.at(id) = &device_queues.at(id);
    rte_eth_fp_ops[id].rx_pkt_burst = receive_frames;
    rte_eth_fp_ops[id].tx_pkt_burst = send_frames;
    rte_eth_fp_ops[id].rxq = rte_eth_fp_ops[id].txq = {&device_queues.at(id), &no_callback};
    return 0;
}

int rte_eth_link_get_nowait(std::uint16_t id, rte_eth_link* link) {
    link->link_status = Hardware::current->nics.at(id).has_link ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN;
    return 0;
}

int rte_eth_stats_get(std::uint16_t id, rte_eth_stats* statistics) {
    statistics->imissed = Hardware::current->nics.at(id).missed;
    return 0;
}

// These have nothing to do.
// clang-format off
int rte_dev_probe(const char*) { return 0; }
int rte_eth_dev_socket_id(std::uint16_t) { return SOCKET_ID_ANY; }
int rte_eth_macaddr_get(std::uint16_t, rte_ether_addr*) { return 0; }
int rte_eth_dev_configure(std::uint16_t, std::uint16_t, std::uint16_t, const rte_eth_conf*) { return 0; }
int rte_eth_dev_adjust_nb_rx_tx_desc(std::uint16_t, std::uint16_t*, std::uint16_t*) { return 0; }
int rte_eth_tx_queue_setup(std::uint16_t, std::uint16_t, std::uint16_t, unsigned, const rte_eth_txconf*) { return 0; }
int rte_eth_promiscuous_get(std::uint16_t) { return 1; }
int rte_eth_dev_start(std::uint16_t) { return 0; }
int rte_eth_dev_stop(std::uint16_t) { return 0; }
int rte_eth_dev_close(std::uint16_t) { return 0; }
// clang-format on
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
