// Groups and reports: docs/multicast.md and docs/infiniband.md.
#include "control/multicast/intake.hpp"
#include "tests/limits/site.hpp"

namespace isthmus::simulation::groups_test {
namespace {

IpAddress group(unsigned number) {
    return ip("239.1.0.0", number);
}

class FabricGroupLimits : public testing::Test {
protected:
    /// A file has too few routes to reach the limits by them alone.
    static std::string configuration() {
        std::string more = "    send-only-time: 2s\n    multicast:\n";
        for (unsigned number = 0; number < 300; ++number) {
            more += fmt::format("      - {}\n", ip("239.2.0.0", number));
        }
        more += "multicast-forwarding:\n  routes:\n";
        for (unsigned number = 0; number < 1000; ++number) {
            more += fmt::format("    - {{group: {}, from: eth0, to: [ib0]}}\n", group(number));
        }
        return Site::on_infiniband(more);
    }

    void fill_to(std::size_t count) {
        for (std::size_t held = site.link("ib0").groups().size(); held < count; ++held) {
            site.send_udp(group(used++));
        }
        site.time.run_for(10ms);
        ASSERT_EQ(site.link("ib0").groups().size(), count);
    }

    /// The MGID that a packet from the LAN makes the gateway send to, if any.
    std::string mgid_after(const IpAddress& destination) {
        site.sent = {};
        site.send_udp(destination);
        site.time.run_for(10ms);
        const std::vector<Buffer>& sent = site.sent[Site::fabric];
        EXPECT_LE(sent.size(), 1U);
        return sent.empty() ? ""
                            : to_string(header_at<Grh>(sent[0], sizeof(EthernetHeader) + sizeof(Lrh))->destination);
    }

    Site site{configuration()};
    unsigned used = 0;
};

TEST_F(FabricGroupLimits, ForOwnPacketsAndForForwardedOnes) {
    // The gateway's own packets here are neighbour solicitations.
    fill_to(1023);
    EXPECT_EQ(mgid_after(ip("2001:db8:1::a")), "ff12:601b:ffff::1:ff00:a");
    EXPECT_EQ(mgid_after(ip("2001:db8:1::b")), "ff12:401b:ffff::ffff:ffff");

    fill_to(1279);
    EXPECT_NE(mgid_after(group(used)), "");
    EXPECT_EQ(site.dropped(Drop::unresolved), 0U);
    EXPECT_EQ(mgid_after(group(used + 1)), "");
    EXPECT_EQ(site.dropped(Drop::unresolved), 1U);
    EXPECT_EQ(mgid_after(group(1)), "ff12:401b:ffff::f01:1");

    site.time.run_for(5s);  // it leaves those that it has only sent to
    EXPECT_NE(mgid_after(group(used + 1)), "");
    EXPECT_EQ(mgid_after(ip("2001:db8:1::c")), "ff12:601b:ffff::1:ff00:c");
}

/// Only an adapter can be shared with the kernel, and the site has none.
class SharedLink final : public Link {
public:
    using Link::Link;

    std::vector<GroupOutlet> group_outlets() const override { return {{.keeps_joins = true}}; }
    void subscribe(const IpAddress& address) override { subscriptions.insert(address); }
    void unsubscribe(const IpAddress& address) override { subscriptions.erase(address); }

    LinkType type() const override { return LinkType::ipoib; }
    bool is_up() const override { return true; }
    std::uint16_t mtu() const override { return 2044; }
    std::vector<Station> stations() const override { return {}; }
    bool reaches(const Station& /*station*/) const override { return false; }
    void send_to(const Station& /*station*/, EtherType /*type*/, Bytes /*packet*/) override {}
    void send_to_group(GidIndex /*entry*/, const IpAddress& /*group*/, EtherType /*type*/, Bytes /*packet*/) override {}
    void install(const IpAddress& /*neighbor*/, const Station& /*station*/) override {}
    void withdraw(const IpAddress& /*neighbor*/) override {}
    std::vector<GroupStatus> groups() const override { return {}; }
    void on_port_event(PortEvent /*event*/) override {}
    void close() override {}

    std::set<IpAddress> subscriptions;
};

TEST(GroupLimits, SubscriptionsInTheLifetimeOfASharedPort) {
    const Site site{Site::on_infiniband()};
    EventLoop loop;
    Dataplane& dataplane = site.machine.gateway().dataplane();
    auto link = std::make_unique<SharedLink>(Services{loop, dataplane.tables(), dataplane.channel()}, InterfaceId{});
    const std::set<IpAddress>& subscriptions = link->subscriptions;
    const Interface interface{.link = std::move(link)};
    Intake intake{loop, interface};
    const auto joins_and_leaves = [&](unsigned number) {
        intake.set(group(number), {.is_joined = true});
        const bool has_joined = subscriptions.contains(group(number));
        intake.set(group(number), {});
        return has_joined;
    };
    for (unsigned number = 0; number < 2048; ++number) {
        ASSERT_TRUE(joins_and_leaves(number));
    }
    EXPECT_FALSE(joins_and_leaves(2048));
    EXPECT_TRUE(joins_and_leaves(0));
}

TEST(GroupLimits, BytesOfReports) {
    Site site{Site::on_infiniband("multicast-forwarding: {proxies: [{upstream: ib0, downstream: [eth0]}]}")};
    // What follows the last record is ignored, but counts.
    Buffer message{0x22, 0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 239, 1, 0, 0};
    message.resize(500);
    const Buffer report =
        build_ip({ip("198.18.0.2"), ip("224.0.0.22"), 1, network_control_class, true}, IpProtocol::igmp, message);
    const auto refused_of = [&](unsigned count, Duration gap) {
        const std::uint64_t before = site.dropped(Drop::control_rate_limited);
        for (; count != 0; --count) {
            site.receive_on_lan(report, gap);
        }
        site.time.run_for(Site::frame_gap);
        return site.dropped(Drop::control_rate_limited) - before;
    };
    // The one that exceeds the burst is still taken.
    EXPECT_EQ(refused_of(62'500 / 500 + 1, {}), 0U);
    EXPECT_EQ(refused_of(1, {}), 1U);
    site.time.run_for(2ms);  // until that one has been paid for
    EXPECT_EQ(refused_of(1000, 1ms), 1000U - 250'000 / 500);
    site.time.run_for(250ms);
    EXPECT_EQ(refused_of(62'500 / 500, {}), 0U);
}

}  // namespace
}  // namespace isthmus::simulation::groups_test
