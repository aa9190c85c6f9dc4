// The fabric boundary, on the software RoCE port.
#include <thread>

#include <isthmus/icrc.hpp>

#include "dataplane/worker/worker.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class Fabric : public Rig {
protected:
    /// The completions for one frame, with their mbufs freed.
    std::vector<Completion> receive(const GidKey& to, Qpn qpn, const char* source = "192.0.2.2") {
        fabric.inject(from_fabric(to, qpn, Buffer(32), source));
        Burst<Completion> completions;
        roce.poll(dataplane.worker(0), completions);
        for (const Completion& completion : completions) {
            rte_pktmbuf_free(completion.mbuf);
        }
        return {completions.begin(), completions.end()};
    }

    std::unique_ptr<QueuePair> queue_pair_on(std::uint32_t context, std::vector<GidIndex> entries) {
        auto made = roce.create_queue_pair(context, std::nullopt).value();
        EXPECT_TRUE(made->configure({default_pkey, qkey, 2048, std::move(entries)}));
        return made;
    }

    GidEntry in_vlan(std::uint16_t vlan) const { return {{main.key.gid, main.key.mac, VlanId{vlan}}, 120}; }
};

TEST_F(Fabric, ACompletionCarriesTheEntryAndTheNetworkType) {
    const GidEntry v1{{main.key.gid, main.key.mac, {}, RoceVersion::v1}, 120};
    const GidEntry ipv6{{gid("2001:db8::1"), main.key.mac}, 64};
    const GidIndex v1_index = roce.add_gid(v1).value();
    const GidIndex ipv6_index = roce.add_gid(ipv6).value();
    const auto all = queue_pair_on(7, {main_index, v1_index, ipv6_index});
    const auto completed_as = [](GidIndex entry, NetworkType network) {
        return ElementsAre(testing::FieldsAre(testing::_, 7, entry, Qpn{0x49}, network, false, Lid{}));
    };
    EXPECT_THAT(receive(main.key, all->qpn()), completed_as(main_index, NetworkType::roce_v2_ipv4));
    EXPECT_THAT(receive(v1.key, all->qpn()), completed_as(v1_index, NetworkType::roce_v1));
    EXPECT_THAT(receive(ipv6.key, all->qpn(), "2001:db8::2"), completed_as(ipv6_index, NetworkType::roce_v2_ipv6));

    EXPECT_THAT(receive(v1.key, queue_pair->qpn()), IsEmpty());
    EXPECT_EQ(dataplane.dropped(Drop::gid_not_accepted), 1U);
    EXPECT_FALSE(queue_pair->create_address_handle({.entry = v1_index, .gid = gid("192.0.2.2")}, Qpn{2}));
}

TEST_F(Fabric, MulticastCopiesLeaveRoomForTheRestOfTheBurst) {
    const GidKey group{gid("239.192.0.1"), multicast_mac(ip("239.192.0.1"))};
    std::vector<std::unique_ptr<QueuePair>> members;
    while (members.size() < 3) {
        members.push_back(queue_pair_on(2, {main_index}));
        ASSERT_TRUE(members.back()->attach({.entry = main_index, .gid = group.gid, .mac = group.mac}));
    }
    for (std::size_t sent = 1; sent < burst_size; ++sent) {
        fabric.inject(from_fabric(group, multicast_qpn, Buffer(32)));
    }
    const std::vector<Completion> completions = receive(main.key, queue_pair->qpn());
    EXPECT_FALSE(completions.back().multicast);
    EXPECT_EQ(completions.size() + dataplane.dropped(Drop::burst_full), 3 * (burst_size - 1) + 1);
}

TEST_F(Fabric, EachAttachedQueuePairGetsOneCopyWithinItsVlan) {
    const GidIndex tagged = roce.add_gid(in_vlan(7)).value();
    const auto second = queue_pair_on(2, {main_index});
    const auto elsewhere = queue_pair_on(3, {tagged});
    const GidKey group{gid("239.192.0.1"), multicast_mac(ip("239.192.0.1"))};
    const AddressVector address{.entry = main_index, .gid = group.gid, .mac = group.mac};
    for (QueuePair* member : {queue_pair.get(), second.get(), second.get()}) {
        ASSERT_TRUE(member->attach(address));
    }
    ASSERT_TRUE(elsewhere->attach({.entry = tagged, .gid = group.gid, .mac = group.mac}));

    const auto for_context = [](std::uint32_t context) { return testing::Field(&Completion::context, context); };
    EXPECT_THAT(receive(group, multicast_qpn), ElementsAre(for_context(1), for_context(2)));
    EXPECT_THAT(receive({group.gid, group.mac, VlanId{7}}, multicast_qpn), ElementsAre(for_context(3)));
    queue_pair->detach(address);
    second->detach(address);
    EXPECT_THAT(receive(group, multicast_qpn), ElementsAre(for_context(2)));
    second->detach(address);
    EXPECT_THAT(receive(group, multicast_qpn), IsEmpty());
    EXPECT_EQ(dataplane.dropped(Drop::group_not_attached), 1U);
}

TEST_F(Fabric, AQueuePairWithAnOldNumberInheritsNoGroup) {
    const GidKey group{gid("239.192.0.1"), multicast_mac(ip("239.192.0.1"))};
    const AddressVector address{.entry = main_index, .gid = group.gid, .mac = group.mac};
    auto member = queue_pair_on(2, {main_index});
    const Qpn qpn = member->qpn();
    ASSERT_TRUE(member->attach(address));
    ASSERT_TRUE(member->attach(address));
    member->detach(address);
    member.reset();
    member = queue_pair_on(3, {main_index});
    ASSERT_EQ(member->qpn(), qpn);
    EXPECT_THAT(receive(group, multicast_qpn), IsEmpty());
}

TEST_F(Fabric, AnEntryInAReusedSlotInheritsNothing) {
    add_fabric_host(2);
    roce.remove_gid(main_index);
    ASSERT_EQ(roce.add_gid(main).value().slot(), main_index.slot());

    EXPECT_THAT(receive(main.key, queue_pair->qpn()), IsEmpty());
    EXPECT_EQ(dataplane.dropped(Drop::gid_not_accepted), 1U);
    EXPECT_FALSE(queue_pair->configure({default_pkey, qkey, 2048, {main_index}}));
    lan.inject(from_lan(udp("198.18.1.2", 0)));
    run();
    EXPECT_EQ(dataplane.dropped(Drop::stale_gid_entry), 1U);
}

// Two VLANs take turns in one slot, and only VLAN 7 is ever accepted. A stale index would let VLAN 8 in.
TEST_F(Fabric, EntriesComeAndGoUnderTraffic) {
    add_lan_host(2);
    const auto frame_in = [&](std::uint8_t vlan) {
        return from_fabric(in_vlan(vlan).key, Qpn{0x48}, with_ipoib_header(udp("198.18.0.2", vlan)));
    };
    const std::array frames{frame_in(0), frame_in(7), frame_in(8)};
    std::map<int, std::uint64_t> sent;
    std::map<int, std::uint64_t> forwarded;
    const auto lost = [&] { return dataplane.dropped(Drop::no_gid_entry) + dataplane.dropped(Drop::gid_not_accepted); };
    const auto in_flight = [&] {
        for (const Buffer& frame : lan.take()) {
            ++forwarded[frame.back()];
        }
        return sent[0] + sent[7] + sent[8] - forwarded[0] - forwarded[7] - forwarded[8] - lost();
    };

    dataplane.start();
    for (unsigned round = 0; round < 2000 || forwarded[7] == 0 || dataplane.dropped(Drop::gid_not_accepted) == 0;
         ++round) {
        const bool accepted = round % 2 == 0;
        const GidIndex index = roce.add_gid(in_vlan(accepted ? 7 : 8)).value();
        if (accepted) {
            ASSERT_TRUE(queue_pair->configure({default_pkey, qkey, 2048, {main_index, index}}));
        }
        for (std::size_t packet = 0; packet < 30; ++packet) {
            ASSERT_NE(fabric.inject(frames[packet % 3]), nullptr);
            ++sent[std::array{0, 7, 8}[packet % 3]];
        }
        while (in_flight() > (round % 64 < 2 ? 0 : 256)) {
            std::this_thread::yield();
        }
        roce.remove_gid(index);
        dataplane.tables().reclaimer.collect();
    }
    while (in_flight() != 0) {
        std::this_thread::yield();
    }
    EXPECT_EQ(forwarded[0], sent[0]);
    EXPECT_EQ(forwarded[8], 0U);
}

TEST_F(Fabric, QueuePairNumbersAreUniqueAndNeverSpecial) {
    for (const Qpn taken : {subnet_management_qpn, general_services_qpn, multicast_qpn, Qpn{0x48}}) {
        EXPECT_FALSE(roce.create_queue_pair(0, taken));
    }
    const auto first = queue_pair_on(0, {main_index});
    auto second = queue_pair_on(0, {main_index});
    const Qpn number = second->qpn();
    EXPECT_NE(first->qpn(), number);
    second.reset();
    EXPECT_THAT(receive(main.key, number), IsEmpty());
    EXPECT_EQ(dataplane.dropped(Drop::unknown_qp), 1U);
}

TEST_F(Fabric, OnlyConnectionManagementIsSent) {
    using enum ManagementClass;
    const AddressVector to{.entry = main_index, .gid = gid("192.0.2.2"), .mac = mac(2)};
    for (const ManagementClass refused :
         {subnet_lid_routed, subnet_directed_route, subnet_administration, performance}) {
        EXPECT_THAT(roce.send_mad(to, {.management_class = refused}, default_pkey).error().message,
                    HasSubstr("link layer is Ethernet"));
    }
    run();
    EXPECT_THAT(fabric.take(), IsEmpty());

    ASSERT_TRUE(roce.send_mad(to, {.management_class = connection}, default_pkey));
    run();
    const Buffer frame = fabric.take().at(0);
    EXPECT_EQ(header_at<Bth>(frame, 42)->destination(), general_services_qpn);
    EXPECT_EQ(header_at<Deth>(frame, 54)->qkey(), general_services_qkey);
    EXPECT_EQ(header_at<Mad>(frame, 62)->management_class, connection);
}

TEST_F(Fabric, OnlyConnectionManagementIsReceived) {
    const Mad request{.management_class = ManagementClass::connection};
    const Mad query{.management_class = ManagementClass::subnet_administration};
    fabric.inject(from_fabric(main.key, general_services_qpn, bytes_of(request)));
    fabric.inject(from_fabric(main.key, general_services_qpn, bytes_of(query)));
    fabric.inject(from_fabric(main.key, subnet_management_qpn, bytes_of(request)));
    run();
    EXPECT_THAT(only<event::MadArrived>(take_events()), SizeIs(1));
    EXPECT_EQ(dataplane.dropped(Drop::management_unsupported), 2U);
}

}  // namespace
}  // namespace isthmus::test
