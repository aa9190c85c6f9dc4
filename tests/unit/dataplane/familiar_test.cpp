// The short cut for familiar datagrams, held to the long way.
#include <random>

#include "dataplane/fabric/familiar_datagrams.hpp"
#include "dataplane/worker/worker.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

/// The counts of drops by reason, and then all that is said of each completion.
using Fate = std::vector<std::uint64_t>;

class Familiar : public Rig {
protected:
    Fate fate_of(const std::function<void(Burst<Completion>&)>& receive) {
        Fate fate(drop_count);
        const auto tally = [&] {
            for (std::size_t reason = 0; reason < drop_count; ++reason) {
                fate[reason] = dataplane.dropped(static_cast<Drop>(reason)) - fate[reason];
            }
        };
        tally();
        Burst<Completion> completions;
        receive(completions);
        tally();
        for (const Completion& each : completions) {
            fate.insert(fate.end(), {each.context, each.entry.value, each.source.value,
                                     static_cast<std::uint64_t>(each.network), each.multicast, each.source_lid.value});
            std::ranges::copy(copy_from_mbuf(OwnedMbuf{each.mbuf}.get()), std::back_inserter(fate));
        }
        return fate;
    }

    Fate by_port(const std::vector<Buffer>& frames) {
        for (const Buffer& frame : frames) {
            fabric.inject(frame);
        }
        return fate_of([&](Burst<Completion>& completions) { roce.poll(dataplane.worker(0), completions); });
    }

    /// Any change to the port's state does that.
    void make_port_forget() { roce.remove_gid(GidIndex{0xffffff}); }

    /// Nothing if the frame is left to the long way.
    std::optional<Fate> by_short_cut(const FamiliarDatagrams& familiar, Bytes frame, std::uint64_t flags = 0) {
        OwnedMbuf mbuf = copy_to_mbuf(frame, fabric.port().device().pool().get());
        mbuf->ol_flags = flags;
        const Fate fate = fate_of([&](Burst<Completion>& completions) {
            if (familiar.take(dataplane.worker(0), std::array{mbuf.get()}, completions) == 1) {
                std::ignore = mbuf.release();
            }
        });
        return mbuf ? std::nullopt : std::optional{fate};
    }

    FamiliarDatagrams knowing(const GidTable::Row& row, std::uint64_t trusted_flags = 0) const {
        const TransportState::Receiver receiver{queue_pair->qpn(), default_pkey, qkey, 2048, 1};
        FamiliarDatagrams familiar{trusted_flags};
        familiar.learn({&row, &receiver, default_pkey});
        return familiar;
    }

    static void renew_icrc(Buffer& frame, const GidKey& key) {
        const MutableBytes packet = MutableBytes{frame}.subspan(key.vlan.is_tagged() ? 18 : 14);
        store(&*(packet.end() - icrc_size),
              Icrc{key.network_type(), packet.first(packet.size() - icrc_size)}.trailer());
    }
};

/// RoCEv1, IPv4, tagged, with a gateway.
class FamiliarInEachFraming : public Familiar,
                              public testing::WithParamInterface<std::tuple<bool, bool, bool, bool>> {};

TEST_P(FamiliarInEachFraming, WhatItTakesFaresAsOnTheLongWay) {
    const auto [v1, ipv4, tagged, routed] = GetParam();
    const char* const source = ipv4 ? "192.0.2.2" : "2001:db8::2";
    const GidEntry entry{{gid(ipv4 ? "192.0.2.9" : "2001:db8::9"), mac(9),
                          VlanId{static_cast<std::uint16_t>(tagged ? 7 : 0)}, v1 ? RoceVersion::v1 : RoceVersion::v2},
                         static_cast<std::uint8_t>(ipv4 ? 120 : 64),
                         routed ? std::optional{gid(source)} : std::nullopt};
    const GidIndex index = roce.add_gid(entry).value();
    ASSERT_TRUE(queue_pair->configure({default_pkey, qkey, 2048, {index}}));
    const FamiliarDatagrams familiar = knowing({index, entry});
    const auto is_taken = [&](const Buffer& frame) {
        const auto fate = by_short_cut(familiar, frame);
        if (fate) {
            make_port_forget();
            EXPECT_EQ(*fate, by_port({frame}));
        }
        return fate.has_value();
    };
    const auto carrying = [&](std::size_t size, const char* from) {
        return from_fabric(entry.key, queue_pair->qpn(), Buffer(size, 0x5a), from);
    };

    for (const std::size_t size : {32, 33, 34, 35, 2047, 2048}) {
        EXPECT_TRUE(is_taken(carrying(size, source))) << size;
    }
    EXPECT_FALSE(is_taken(carrying(2049, source)));
    EXPECT_EQ(is_taken(carrying(32, ipv4 ? "203.0.113.2" : "3fff::2")), routed);
    for (const char* from : ipv4 ? std::array{"0.0.0.0", "224.0.0.1"} : std::array{"::", "ff02::1"}) {
        EXPECT_FALSE(is_taken(carrying(32, from))) << from;
    }
    const Buffer good = carrying(32, source);
    EXPECT_EQ(by_short_cut(familiar, good, RTE_MBUF_F_RX_VLAN_STRIPPED), std::nullopt);
    for (std::size_t size = good.size() - 8; size < good.size() + 8; ++size) {
        Buffer frame = good;
        frame.resize(size);
        renew_icrc(frame, entry.key);
        EXPECT_EQ(is_taken(frame), size == good.size()) << size;
    }
    for (std::size_t bit = 0; bit < 8 * good.size(); ++bit) {
        SCOPED_TRACE(bit);
        Buffer frame = good;
        frame[bit / 8] ^= 1 << bit % 8;
        is_taken(frame);
        if (ipv4 && !v1) {
            set_checksum(*reinterpret_cast<Ipv4Header*>(&frame[tagged ? 18 : 14]));
        }
        renew_icrc(frame, entry.key);
        is_taken(frame);
    }
    EXPECT_NE(dataplane.dropped(Drop::bad_icrc), 0U);
}

using testing::Bool;
using testing::Values;
INSTANTIATE_TEST_SUITE_P(V1, FamiliarInEachFraming, testing::Combine(Values(true), Bool(), Bool(), Values(false)));
INSTANTIATE_TEST_SUITE_P(V2, FamiliarInEachFraming, testing::Combine(Values(false), Bool(), Bool(), Bool()));

TEST_F(Familiar, TheOuterChecksumIsLeftOnlyToATrustedDevice) {
    Buffer frame = from_fabric(main.key, queue_pair->qpn(), Buffer(32));
    frame[sizeof(EthernetHeader) + offsetof(Ipv4Header, checksum)] ^= 1;
    const FamiliarDatagrams trusting = knowing({main_index, main}, RTE_MBUF_F_RX_IP_CKSUM_MASK);
    EXPECT_TRUE(by_short_cut(trusting, frame, RTE_MBUF_F_RX_IP_CKSUM_GOOD));
    EXPECT_FALSE(by_short_cut(trusting, frame, RTE_MBUF_F_RX_IP_CKSUM_NONE));
    EXPECT_FALSE(by_short_cut(knowing({main_index, main}), frame, RTE_MBUF_F_RX_IP_CKSUM_GOOD));
}

TEST_F(Familiar, MixedBurstsKeepTheirOrderWithMoreQueuePairsThanAreKnown) {
    std::vector<std::unique_ptr<QueuePair>> pairs;
    while (pairs.size() < FamiliarDatagrams::capacity + 3) {
        pairs.push_back(roce.create_queue_pair(pairs.size(), std::nullopt).value());
        ASSERT_TRUE(pairs.back()->configure({default_pkey, qkey, 2048, {main_index}}));
    }
    std::minstd_rand random{1};
    std::vector<std::vector<Buffer>> bursts(100);
    std::vector<Fate> by_long_way;
    for (std::vector<Buffer>& burst : bursts) {
        while (burst.size() < burst_size) {
            const Buffer payload(random() % 8 == 0 ? 8 : 40, burst.size());
            burst.push_back(from_fabric(main.key, pairs[random() % pairs.size()]->qpn(), payload));
            burst.back().back() ^= random() % 8 == 0 ? 1 : 0;
        }
        make_port_forget();
        by_long_way.push_back(by_port(burst));
    }
    for (std::size_t i = 0; i < bursts.size(); ++i) {
        ASSERT_EQ(by_port(bursts[i]), by_long_way[i]) << i;
    }
}

TEST_F(Familiar, AChangedKeyHoldsFromTheNextBurst) {
    const std::vector<Buffer> frames{from_fabric(main.key, queue_pair->qpn(), Buffer(32))};
    const Fate taken = by_port(frames);
    ASSERT_EQ(by_port(frames), taken);
    ASSERT_TRUE(queue_pair->configure({default_pkey, Qkey{5}, 2048, {main_index}}));
    EXPECT_EQ(by_port(frames).size(), drop_count);
    EXPECT_EQ(dataplane.dropped(Drop::bad_qkey), 1U);
}

}  // namespace
}  // namespace isthmus::test
