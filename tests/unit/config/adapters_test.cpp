// Verbs ports, as `check` sees them without their adapters and as `run` sees them with.
#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

/// ib0 is InfiniBand and has GUID 1; roce0 and small0 are RoCE.
std::optional<AdapterFacts> probe(const AdapterName& name) {
    if (name.device == "ib0" || name.guid == Guid{1}) {
        return AdapterFacts{{"ib0", name.port_number}, LinkLayer::infiniband};
    }
    if (name.device == "roce0" || name.device == "small0") {
        return AdapterFacts{name, LinkLayer::ethernet, name.device == "roce0" ? 2200U : 1500U};
    }
    return std::nullopt;
}

std::string ports(std::string_view list) {
    return fmt::format("version: 1\nports: {{{}}}\n", list);
}

std::string verbs(std::string_view keys, std::string_view interfaces = "i: {port: p}") {
    return ports(fmt::format("p: {{type: verbs, {}}}", keys)) +
           fmt::format("vrfs: {{blue: }}\ninterfaces: {{{}}}\n", interfaces);
}

std::string roce(std::string_view entries, std::string_view interfaces) {
    return verbs(fmt::format("device: roce0, gids: {{{}}}", entries), interfaces);
}

constexpr std::string_view one_entry = "a: {address: 192.0.2.1/24}";
constexpr std::string_view two_vlans = "a: {address: 192.0.2.1/24}, b: {address: 192.0.2.1/24, vlan: 7}";

TEST(Adapters, AGuidMayBeSpeltAsAnyToolPrintsIt) {
    for (const char* spelling : {"0x0002c90300a1b2c3", "0X2C90300A1B2C3", "0002:c903:00a1:b2c3", "0002c90300a1b2c3",
                                 "00:02:c9:03:00:a1:b2:c3", "00-02-C9-03-00-A1-B2-C3"}) {
        EXPECT_EQ(good(verbs(fmt::format("guid: {}", spelling))).ports[0].adapter.guid, Guid{0x0002c90300a1b2c3});
    }
    for (const char* spelling : {"0", "0x", "0x0", "2c90300a1b2c3", "0x10002c90300a1b2c3", "0x-1", "mlx5_0", "[1]",
                                 "fe80:0000:0000:0000:0002:c903:00a1:b2c3", R"("0x12\0z")"}) {
        expect_errors({{verbs(fmt::format("guid: ^{}", spelling)), "a port GUID"}});
    }
}

TEST(Adapters, WithoutTheAdapterWhatItDecidesIsLeftOpen) {
    const Config unknown = good(verbs("device: ib0, port-number: 2", "i: {port: p, pkey: 0x8001, mtu: 4092}"));
    EXPECT_EQ(unknown.ports[0].adapter, (AdapterName{"ib0", 2}));
    EXPECT_EQ(unknown.ports[0].link_layer, std::nullopt);
    const Config on_roce = good(roce(one_entry, "i: {port: p, addresses: 2001:db8::1/64}"));
    EXPECT_EQ(on_roce.ports[0].link_layer, LinkLayer::ethernet);
    EXPECT_EQ(on_roce.interfaces[0].ipoib->ib_mtu, 0);
    EXPECT_EQ(good(verbs("device: roce0", "i: {port: p, ib-mtu: 2048}")).interfaces[0].mtu, 2044);
}

TEST(Adapters, TheAdapterGivesTheLinkLayerAndTheMtu) {
    EXPECT_EQ(good(verbs("guid: 0x1"), probe).ports[0].link_layer, LinkLayer::infiniband);
    EXPECT_EQ(good(verbs("device: roce0"), probe).interfaces[0].ipoib->ib_mtu, 2048);
    EXPECT_EQ(good(verbs("device: small0"), probe).interfaces[0].ipoib->ib_mtu, 1024);
    EXPECT_EQ(good(verbs("device: absent0"), probe).ports[0].link_layer, std::nullopt);
}

TEST(Adapters, WhatCheckPrintsIsGoodForRun) {
    for (const std::string& text : {verbs("device: ib0", "i: {port: p, pkey: 0x8001}"), verbs("device: roce0"),
                                    roce(one_entry, "i: {port: p, qkey: 5}")}) {
        EXPECT_EQ(printed(good(printed(good(text)), probe)), printed(good(text, probe)));
    }
}

TEST(Adapters, OnlyAQkeyThatNoOtherLinkHasIsItsOwn) {
    const Config config = good(roce(two_vlans, "i: {port: p, gid: a, qkey: 1}, j: {port: p, gid: b, qkey: 2}"));
    EXPECT_TRUE(config.interfaces[0].ipoib->has_own_qkey);
    EXPECT_FALSE(good(roce(one_entry, "i: {port: p}")).interfaces[0].ipoib->has_own_qkey);
    EXPECT_FALSE(
        good(roce(one_entry, "i: {port: p, qkey: 1}, j: {port: p, qkey: 1}")).interfaces[0].ipoib->has_own_qkey);
    good(roce("a: {address: 192.0.2.1/24}, b: {address: 198.51.100.1/24, vlan: 7}",
              "i: {port: p, gid: a}, j: {port: p, gid: b, vrf: blue}"));
}

TEST(Adapters, ErrorsThatNeedNoAdapter) {
    std::string crowd;
    for (std::size_t count = 1; count <= max_verbs_interfaces; ++count) {
        crowd += fmt::format("i{0}: {{port: p, pkey: {1}}}, ", count, 0x8000 + count);
    }
    const std::vector<Case> cases{
        {ports("^p: {type: verbs}"), "or the port's 'guid'"},
        {ports("p: {type: roce, device: d, ^guid: 0x1}"), "for verbs ports only"},
        {ports("p: {type: ethernet, device: d, ^port-number: 1}"), "for verbs ports only"},
        {ports("p: {type: ^verb, guid: 0x1}"), "verbs"},
        {verbs("device: ^'0000:3b:00.0'"), "the name of an RDMA device"},
        {verbs("device: ib0, ^guid: 0x1"), "remove one"},
        {verbs("guid: 0x1, ^port-number: 1"), "remove 'port-number'"},
        {verbs("device: ib0, port-number: ^0"), "1 to 254"},
        {verbs("device: ib0, ^mtu: 2044"), "takes no 'mtu'"},
        {verbs("device: ib0, ^mac: 02:00:00:00:00:01"), "takes no 'mac'"},
        {verbs("device: ib0, ^queues: 2"), "takes no 'queues'"},
        {ports("a: {type: verbs, device: ib0}, ^b: {type: verbs, device: ib0}"), "belongs to port 'a'"},
        {ports("a: {type: verbs, guid: 0x1}, ^b: {type: verbs, guid: 0x01}"), "belongs to port 'a'"},
        {ports("a: {type: verbs, device: roce0}, b: {type: verbs, device: roce0, ^gids: {}}"), "belongs to port 'a'"},
        {ports("a: {type: verbs, device: ib0}, b: {type: verbs, device: ib0, port-number: ^x}"), "a number"},
        {ports("a: {type: verbs, device: ib0, port-number: ^x}, b: {type: verbs, device: ib0}"), "a number"},
        {verbs("device: ib0", "i: {port: p, ^qpn: 0x48}"), "chooses its own"},
        {verbs("device: ib0", "i: {port: p, ^vlan: 5}"), "'pkey'"},
        {verbs("device: ib0", crowd + "last: {port: ^p}"), "at most 128"},
        {verbs("device: roce0", "i: {port: p, pkey: ^0x8001, qkey: 5}"), "only the default P_Key"},
        {verbs("device: roce0", "i: {port: p, pkey: ^0x8001}, j: {port: p, qkey: 5}"), "only the default P_Key"},
        {roce(one_entry, "i: {port: p, pkey: ^0x8001}"), "only the default P_Key"},
        {roce(one_entry, "i: {port: p}, j: {port: p, vrf: blue, pkey: ^0x8001}"), "only the default P_Key"},
        {roce(one_entry, "i: {port: p, ^vlan: 5}"), "belongs to the GID entry"},
        {roce(one_entry, "i: {port: p, ^peers: [192.0.2.2]}"), "must carry multicast"},
        {roce("a: {address: 192.0.2.1/24, ^neighbors: {192.0.2.2: 02:00:00:00:00:01}}", "i: {port: p}"), "ip neigh"},
        {roce(two_vlans, "^i: {port: p, gid: a}"), "a 'qkey' of its own"},
        {roce(two_vlans, "i: {port: p, gid: a, qkey: ^x}"), "a number"},
        {roce(two_vlans, "^i: {port: p, gid: [a, b], qkey: 5}"), "interfaces of their own"},
        {roce("a: {address: 192.0.2.1/24}, b: {address: 192.0.2.1/24, vlan: ^x}", "i: {port: p, gid: a}"), "a number"},
        {roce(one_entry, "i: {port: p}, ^j: {port: p, vrf: blue}"), "would get the same broadcasts"},
        {roce(one_entry, "i: {port: p, vrf: blue}, j: {port: p, vrf: ^bleu}"), "no VRF named"},
    };
    expect_errors(cases);
    expect_errors(cases, probe);
}

TEST(Adapters, ErrorsThatOnlyTheAdapterShows) {
    const std::vector<Case> cases{
        {ports("a: {type: verbs, device: ib0}, ^b: {type: verbs, guid: 0x1}"), "belongs to port 'a'"},
        {verbs("device: ib0, ^gids: {a: {address: 192.0.2.1/24}}"), "remove 'gids'"},
        {verbs("device: ib0", "i: {port: p, ^qkey: 5}"), "is for RoCE"},
        {verbs("device: ib0", "i: {port: p}, ^j: {port: p}"), "already in partition"},
        {verbs("device: roce0", "i: {port: p, pkey: ^0x8001}"), "only the default P_Key"},
        {verbs("device: small0", "i: {port: p, ib-mtu: ^2048}"), "network interface"},
        {verbs("device: small0", "i: {port: p, link-local: [^ipv6]}"), "network interface"},
    };
    expect_errors(cases, probe);
    for (Case fault : cases) {
        std::erase(fault.text, '^');
        good(fault.text);
    }
}

}  // namespace
}  // namespace isthmus::config
