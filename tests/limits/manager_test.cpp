// Requests for connections: docs/connection-manager.md and docs/connected-mode.md.
#include "lib/cm/negotiation.hpp"
#include "tests/limits/peer.hpp"
#include "tests/unit/lib/quota.hpp"

namespace isthmus::simulation::manager_test {
namespace {

constexpr auto on_roce = R"(
version: 1
ports:
  lan: {type: ethernet, device: net_null0, mac: "02:00:00:00:00:01"}
  roce:
    type: roce
    device: net_null1
    mac: "02:00:00:00:01:01"
    gids: {main: {address: 198.19.0.1/16, neighbors: {198.19.0.2: "02:00:00:00:00:02"}}}
interfaces:
  ib0: {port: roce, gid: main}
)";

Buffer request_from(const IpAddress& source) {
    const Mad request = cm::build({1, 1, 0, cm::make_request({Guid{1}, Qpn{2}}, 1024)});
    const Ipv4Header header{
        .hop_limit = 64, .protocol = IpProtocol::udp, .source = source.ipv4(), .destination = ip("198.19.0.1").ipv4()};
    Buffer frame = ethernet_frame(
        {{{2, 0, 0, 0, 1, 1}}, Site::host_mac}, EtherType::ipv4,
        join({bytes_of(header), bytes_of(UdpHeader{49152, roce_v2_udp_port}),
              datagram(general_services_qpn, general_services_qpn, general_services_qkey, bytes_of(request)),
              Buffer(4)}));
    const Layout layout = layout_of(frame).value();
    mend_lengths(frame, layout);
    mend_sums(frame, layout);
    return frame;
}

TEST(ManagerLimits, MessagesThatWaitForTheWayBack) {
    Site site{on_roce};
    // None of these answers ARP.
    const auto waits = [&](unsigned number) {
        const std::uint64_t before = site.dropped(Drop::cm_overloaded);
        site.receive(Site::fabric, request_from(ip("198.19.1.0", number)));
        return site.dropped(Drop::cm_overloaded) == before;
    };
    test::expect_quota(128, 512, 1024, waits);

    EXPECT_EQ(site.cm_messages.size(), 0U);
    site.receive(Site::fabric, request_from(ip("198.19.0.2")));
    EXPECT_EQ(site.cm_messages.size(), 1U);  // a known next hop needs no room

    site.time.run_for(4s);
    EXPECT_EQ(site.dropped(Drop::unresolved), 1024U);
    EXPECT_TRUE(waits(1));
}

TEST(ManagerLimits, APeerReplacesItsConnectionFortyTimesAndThenFourTimesASecond) {
    Site site{ScriptedPeer::configuration(2)};
    std::vector<ScriptedPeer> peers = ScriptedPeer::connected(site, 2);
    const Instant start = site.time.now();
    for (int count = 0; count < 40; ++count) {
        ASSERT_EQ(peers[0].connect(), std::nullopt);
    }
    EXPECT_EQ(peers[0].connect(), cm::Reason{3});
    EXPECT_EQ(peers[1].connect(), std::nullopt);
    for (int count = 1; count <= 4; ++count) {
        site.run_until(start + count * 250ms - 1ms);
        EXPECT_EQ(peers[0].connect(), cm::Reason{3});
        site.run_until(start + count * 250ms);
        EXPECT_EQ(peers[0].connect(), std::nullopt);
    }
}

}  // namespace
}  // namespace isthmus::simulation::manager_test
