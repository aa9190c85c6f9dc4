// Which features a port takes from what real drivers report, and what it then may give them.
#include <rte_ethdev.h>

#include "dataplane/ethernet/queues.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::uint64_t chains = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
constexpr std::uint64_t fast_free = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
constexpr std::uint64_t checksums = RTE_ETH_RX_OFFLOAD_CHECKSUM;
constexpr std::uint64_t vlan_filter = RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
constexpr std::uint64_t ip_and_ports = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP;
constexpr std::uint64_t i40e_types = RTE_ETH_RSS_FRAG_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_UDP |
                                     RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV4_OTHER;

rte_eth_dev_info report(const char* name, std::uint16_t queues, std::uint64_t rss, std::uint64_t receiving,
                        std::uint64_t sending, std::uint16_t segments) {
    rte_eth_dev_info info{};
    info.driver_name = name;
    info.max_mtu = UINT16_MAX;
    info.max_rx_pktlen = 9728;
    info.max_rx_queues = info.max_tx_queues = queues;
    info.flow_type_rss_offloads = rss;
    info.rx_offload_capa = receiving;
    info.tx_offload_capa = sending;
    info.tx_desc_lim.nb_mtu_seg_max = segments;
    return info;
}

// Abridged from the drivers of DPDK 22.11.
const auto mlx5 = report("mlx5_pci", 1024, ip_and_ports | RTE_ETH_RSS_L3_SRC_ONLY, checksums, chains | fast_free, 40);
const auto ice = report("net_ice", 64, ip_and_ports | RTE_ETH_RSS_L2_PAYLOAD, checksums, chains | fast_free, 8);
const auto i40e = report("net_i40e", 64, i40e_types | RTE_ETH_RSS_L2_PAYLOAD, checksums, chains | fast_free, 8);
const auto e1000 = report("net_e1000_em", 2, 0, checksums, chains, 255);
const auto virtio = report("net_virtio", 4, 0, vlan_filter, chains, UINT16_MAX);
const auto vmxnet3 = report("net_vmxnet3", 8, RTE_ETH_RSS_IPV4, vlan_filter, chains, 16);
const auto tap = report("net_tap", 16, ip_and_ports, checksums, chains, UINT16_MAX);

class Planning : public testing::Test {
protected:
    DevicePlan plan(const rte_eth_dev_info& info) const { return plan_device(info, settings).value(); }
    std::pair<int, int> queues(const rte_eth_dev_info& info) const {
        return {plan(info).rx_queues, plan(info).tx_queues};
    }
    std::string refusal(const rte_eth_dev_info& info) const {
        const auto planned = plan_device(info, settings);
        return planned ? "" : planned.error().message;
    }

    DeviceSettings settings{.device = "0000:3b:00.0",
                            .workers = {0, 1, 2, 3, 4, 5},
                            .chains_are_rare = true,
                            .common_pool = std::make_shared<Pool>(Pool::Shape{511, 128}, SOCKET_ID_ANY)};
};

TEST_F(Planning, AConnectXUsesEverything) {
    EXPECT_THAT(plan(mlx5).offloads(), ElementsAre("rss", "rx-ipv4-checksum", "fast-free"));
    EXPECT_EQ(queues(mlx5), std::pair(6, 6));
    const rte_eth_conf conf = plan(mlx5).configuration();
    EXPECT_EQ(conf.rxmode.mq_mode, RTE_ETH_MQ_RX_RSS);
    EXPECT_EQ(conf.rx_adv_conf.rss_conf.rss_hf, ip_and_ports);
    EXPECT_EQ(conf.rxmode.offloads, RTE_ETH_RX_OFFLOAD_IPV4_CKSUM);
    EXPECT_EQ(conf.txmode.offloads, fast_free);  // beside chains, the driver would ignore it
}

TEST_F(Planning, OnlyOfferedHashTypesAreAskedForAndNoneThatSpreadsRoceV1) {
    EXPECT_EQ(plan(i40e).rss_types, i40e_types);
    EXPECT_EQ(plan(ice).rss_types, ip_and_ports);
    settings.workers = {3};
    EXPECT_EQ(plan(ice).configuration().rxmode.mq_mode, RTE_ETH_MQ_RX_NONE);
}

TEST_F(Planning, NoQueueIsMadeThatNothingWouldFill) {
    EXPECT_EQ(queues(e1000), std::pair(1, 1));
    EXPECT_EQ(queues(virtio), std::pair(4, 4));  // the host spreads the frames
    EXPECT_EQ(queues(vmxnet3), std::pair(4, 4));
    settings.queues = 2;
    EXPECT_THAT(refusal(e1000), HasSubstr("no RSS"));
    EXPECT_EQ(queues(mlx5), std::pair(2, 2));
    settings.queues = 5;
    EXPECT_THAT(refusal(virtio), HasSubstr("the device has 4"));
}

TEST_F(Planning, AChecksumFlagIsBelievedOnlyFromDriversThatSetItOnProof) {
    for (const rte_eth_dev_info& info : {ice, i40e, e1000, vmxnet3}) {
        EXPECT_FALSE(plan(info).checks_ipv4) << info.driver_name;
        EXPECT_EQ(plan(info).configuration().rxmode.offloads, 0U) << info.driver_name;
    }
    rte_eth_dev_info without = mlx5;
    without.rx_offload_capa = 0;
    EXPECT_EQ(plan(without).configuration().rxmode.offloads, 0U);
    EXPECT_FALSE(plan(virtio).checks_ipv4);
}

TEST_F(Planning, FastFreeNeedsTheOfferOnePoolAndNoConnections) {
    EXPECT_THAT(plan(ice).offloads(), ElementsAre("rss", "fast-free"));
    EXPECT_THAT(plan(e1000).offloads(), IsEmpty());
    settings.chains_are_rare = false;
    EXPECT_EQ(plan(ice).configuration().txmode.offloads, chains);
    EXPECT_EQ(plan(ice).most_segments, 8);
    settings.chains_are_rare = true;
    settings.common_pool.reset();
    EXPECT_EQ(plan(ice).configuration().txmode.offloads, 0U);
}

TEST_F(Planning, ASoftwareDeviceIsAskedToEmulateNothing) {
    settings.device = "net_tap0";
    EXPECT_THAT(plan(tap).offloads(), ElementsAre("multi-segment"));
    EXPECT_EQ(queues(tap), std::pair(6, 6));
}

TEST_F(Planning, OnlyVirtioIsToldItsVlans) {
    EXPECT_EQ(plan(virtio).configuration().rxmode.offloads, vlan_filter);
    EXPECT_FALSE(plan(vmxnet3).filters_vlans);
}

TEST_F(Planning, TheMtuMustFit) {
    settings.mtu = 9710;
    EXPECT_EQ(plan(i40e).configuration().rxmode.mtu, 9710U);
    ++settings.mtu;
    EXPECT_THAT(refusal(i40e), HasSubstr("carries (9710)"));
}

class FastFree : public Rig {
protected:
    std::span<rte_mbuf*> prepare(std::span<rte_mbuf*> frames) {
        return copy_unsendable(dataplane.worker(0), frames, {.fast_free = true}, own);
    }
    static rte_mbuf* frame(std::uint8_t mark, rte_mempool* pool) { return copy_to_mbuf(Buffer{mark}, pool).release(); }

    rte_mempool* const own = lan.port().device().pool().get();
    rte_mempool* const foreign = fabric.port().device().pool().get();
};

TEST_F(FastFree, WhatItWouldFreeWronglyIsCopied) {
    const OwnedMbuf shared{frame(2, own)};
    rte_mbuf* const chain = frame(4, own);
    rte_pktmbuf_chain(chain, frame(5, own));
    rte_mbuf* const counted = frame(6, own);
    const OwnedMbuf clone{rte_pktmbuf_clone(counted, foreign)};
    const std::array original{frame(1, own), rte_pktmbuf_clone(shared.get(), own), frame(3, foreign), chain, counted,
                              frame(7, own)};
    std::array frames = original;
    std::vector<Buffer> contents;
    for (rte_mbuf* sent : prepare(frames)) {
        EXPECT_TRUE(sent->pool == own && sent->nb_segs == 1 && is_writable(sent)) << contents.size();
        contents.push_back(copy_from_mbuf(sent));
        rte_pktmbuf_free(sent);
    }
    EXPECT_THAT(contents, ElementsAre(Buffer{1}, Buffer{2}, Buffer{3}, Buffer{4, 5}, Buffer{6}, Buffer{7}));
    EXPECT_EQ(frames.front(), original.front());
    EXPECT_EQ(frames.back(), original.back());
}

TEST_F(FastFree, WithoutABufferForTheCopyOnlyThatFrameIsLost) {
    std::vector<OwnedMbuf> all;
    while (rte_mbuf* const mbuf = rte_pktmbuf_alloc(own)) {
        all.emplace_back(mbuf);
    }
    std::array frames{all.front().get(), frame(1, foreign), all.back().get()};
    const std::span kept = prepare(frames);
    EXPECT_THAT(std::vector(kept.begin(), kept.end()), ElementsAre(all.front().get(), all.back().get()));
    EXPECT_EQ(dataplane.dropped(Drop::no_buffer), 1U);
}

}  // namespace
}  // namespace isthmus::test
