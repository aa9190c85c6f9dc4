// Each case has one fault, marked by a caret, and must give exactly one diagnostic there.
#include <algorithm>

#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

std::string top(std::string_view rest) {
    return fmt::format("version: 1\n{}\n", rest);
}

std::string port(std::string_view keys) {
    return top(fmt::format("ports: {{p: {{device: net_null0, {}}}}}\ninterfaces: {{i: {{port: p}}}}", keys));
}

std::string gids(std::string_view entries, std::string_view interface = "gid: default") {
    return top(fmt::format("ports: {{p: {{type: roce, device: d, gids: {{{}}}}}}}\ninterfaces: {{i: {{port: p, {}}}}}",
                           entries, interface));
}

std::string ethernet(std::string_view keys, std::string_view rest = "") {
    return with_ports(fmt::format("vrfs: {{blue: }}\ninterfaces:\n  eth0: {{port: lan, {}}}\n{}", keys, rest));
}

std::string ipoib(std::string_view keys, std::string_view rest = "") {
    return with_ports(fmt::format("vrfs: {{blue: }}\ninterfaces:\n  ib0: {{port: fabric, {}}}\n{}", keys, rest));
}

std::string routes(std::string_view list) {
    return ethernet("addresses: [10.0.0.1/24, 2001:db8::1/64]", fmt::format("routes: [{}]", list));
}

std::string link_address(std::string_view qpn, std::string_view ipv4) {
    return fmt::format("00:00:00:{}:00:00:00:00:00:00:00:00:00:00:ff:ff:{}", qpn, ipv4);
}

TEST(Errors, Syntax) {
    expect_errors({
        {"^", "empty"},
        {"^# nothing\n", "empty"},
        {"^- a\n", "expected a map"},
        {"^,", "second YAML document"},
        {"version: 1\n^---\nversion: 1\n", "second YAML document"},
        {"version: 1\nname: ^\x01", "not a text file"},
        {top("eal: ^\"a\nname: b"), "never closed"},
        {top("eal: [a, b\nname^: c"), "opens on line 2"},
        {top("cpus:\n^\tcontrol: 0"), "not tabs"},
        {"^```yaml\nversion: 1\n```", "Markdown"},
        {top("name: a\n^name: b"), "duplicate key 'name'; the first is on line 2"},
        {top("name: ^!include x"), "tag '!include'"},
        {top("eal: [a, b^\n\n"), "opens on line 2"},
        {top("eal: [a,\n  b,^"), "opens on line 2"},
        {top("idle: poll\n^name:a\neal: b"), "needs ': '"},
        {top("eal: [^*a]"), "no anchor 'a'"},
        {"^%TAG ! tag:example.com,2000:\n---\nversion: 1", "remove the %TAG"},
        {top("eal: [::/0, fe80::, ^[]]"), "found a list"},
        {top("eal: &a [^*a]"), "inside the value"},
        {top("cpus: {<<: ^3}"), "merges a map"},
        {top("^[a]: b"), "a key is expected"},
        {R"({"version": 1, ^"nmae": "a"})", "did you mean 'name'?"},
    });
}

TEST(Errors, TopLevel) {
    expect_errors({
        {"^name: a", "'version' is missing"},
        {"version: ^2", "expected 1"},
        {top("^neighbor_cache: {}"), "did you mean 'neighbor-cache'?"},
        {top("^colour: red"), "expected version, name"},
        {top("^bonds: {}"), "LACP"},
        {top("^port: {p: {type: roce, device: d}}\ninterfaces: {i: {port: p}}"), "did you mean 'ports'?"},
        {top("ports: ^[p]\ninterfaces: {i: {port: p}}"), "found a list"},
        {top("^name:\n\nidle: poll"), "found nothing"},
        {top("name: ^../x"), "a name of 1 to 32"},
        {top(R"(name: ^"a\e[2J")"), "'a\\x1b[2J'"},
        {top("name: ^" + std::string(5000, 'x')), std::string(80, 'x') + "...'"},
        {top("idle: ^spin"), "sleep or poll"},
        {top("hugepages: ^maybe"), "auto, true or false"},
        {top(R"(eal: [^"a\0b"])"), "one line of text"},
        {top("cpus: {control: ^1024}"), "0 to 1023"},
        {top("cpus: {workers: ^[]}"), "at least one worker"},
        {top("cpus: {workers: [^x]}\nports: {p: {type: roce, device: d, workers: 7}}"), "a number"},
        {top("vrfs: {blue: {^table: 5}}"), "expected kernel-table"},
        {top("neighbor-cache: {size: ^15}"), "16 to 4000000"},
        {top("neighbor-cache: {stale-time: ^9ms}"), "10ms to 24h"},
        {top("neighbor-cache: {stale-time: ^25h}"), "10ms to 24h"},
        {top("neighbor-cache: {stale-time: ^nan}"), "a duration"},
    });
}

TEST(Errors, Ports) {
    expect_errors({
        {port("type: ib-lab, ^gids: {a: {}}"), "one GID"},
        {port("type: ib-lab, mtu: ^351"), "too small for InfiniBand"},
        {port("type: ^rocee"), "ethernet, roce, verbs or ib-lab"},
        {top("ports: {^p: {device: d}}"), "'type' is missing"},
        {top("ports: {^p: {type: roce}}"), "'device' is missing"},
        {top("ports: {p: {type: roce, device: net_tap0,^iface=a}}"), "needs quotes"},
        {top("ports: {a: {type: roce, device: 'd,x=1'}, b: {type: roce, device: ^'d,x=2'}}"), "belongs to port 'a'"},
        {top("ports: {a: {type: roce, device: '0000:3B:00.0'}, b: {type: roce, device: ^'3b:00.0'}}"), "port 'a'"},
        {port("type: ethernet, mtu: ^67"), "68 to 16000"},
        {port("type: ethernet, mtu: ^01500"), "write 1500 or 0x1500"},
        {port("type: roce, mtu: ^351"), "256 + 96 bytes of headers = 352"},
        {port("type: ethernet, mac: ^01:00:00:00:00:01"), "unicast"},
        {port("type: ethernet, mac: ^00:00:00:00:00:00"), "unicast"},
        {port("type: ethernet, workers: [^1000]"), "no worker runs on CPU 1000"},
        {port("type: ethernet, ^gids: {a: {address: 192.0.2.1/24}}"), "no GID table"},
    });
}

TEST(Errors, InfinibandInterfaces) {
    const auto on_lab = [](const std::string& interfaces) {
        return top("ports: {p: {type: ib-lab, device: d}}\ninterfaces: {" + interfaces + "}");
    };
    expect_errors({
        {on_lab("a: {port: p, ^qkey: 1}"), "is for RoCE"},
        {on_lab("a: {port: p, ^ib-mtu: 2048}"), "is for RoCE"},
        {on_lab("a: {port: p, ^peers: [fe80::1]}"), "is for RoCE"},
        {on_lab("a: {port: p, addresses: [10.0.0.1/24], neighbors: {10.0.0.2: ^'" + link_address("49", "c0:00:02:02") +
                "'}}"),
         "only RoCE has as a GID"},
        {on_lab("a: {port: p, ^vlan: 5}"), "use 'pkey'"},
        {on_lab("a: {port: p, pkey: 0x8123}, b: {port: p, pkey: ^0x0123}"), "already in partition 0x8123"},
        {on_lab("a: {port: p}, ^b: {port: p}"), "already in partition 0xffff"},
        {on_lab("a: {port: p, multicast: [^10.0.0.1]}"), "multicast group"},
        {on_lab("a: {port: p, multicast: ['ff05::3', ^'FF05:0::3']}"), "listed twice"},
        {on_lab("a: {port: p, send-only-time: ^0}"), "10ms to 24h"},
    });
}

TEST(Errors, GidEntries) {
    expect_errors({
        {gids("^a: {}"), "'address' is missing"},
        {gids("a: {address: ^192.0.2.1}", "peers: [192.0.2.2]"), "needs a prefix length"},
        {gids("a: {address: ^224.0.0.5/24}"), "unicast"},
        {gids("a: {address: 192.0.2.1/24, roce: ^3}"), "v1 or v2"},
        {gids("a: {address: 192.0.2.1/24, vlan: ^4095}, b: {address: 192.0.2.1/24}"), "0 to 4094"},
        {gids("a: {address: 192.0.2.1/24, ^vxlan-id: 5}"), "cannot express a VXLAN"},
        {gids("a: {address: 192.0.2.1/24}, ^b: {address: '::ffff:192.0.2.1/120', vlan: 0}"), "clashes with 'a'"},
        {gids("a: {address: 192.0.2.1/24, gateway: ^192.0.3.1}"), "own subnet"},
        {gids("a: {address: 192.0.2.1/24, roce: v1, gateway: ^192.0.2.9}"), "cannot cross a gateway"},
        {gids("a: {address: 192.0.2.1/24, neighbors: {^192.0.3.1: 02:00:00:00:00:01}}"), "not in the entry's subnet"},
        {gids("a: {address: 192.0.2.1/24, neighbors: {^192.0.2.1: 02:00:00:00:00:01}}"), "own address"},
        {gids("default: {^address: 192.0.2.1/24}", "peers: [192.0.2.2]"), "takes only 'roce' and 'neighbors'"},
        {port("type: roce, mac: 02:00:00:00:00:01, gids: {^a: {address: 'fe80::ff:fe00:1/64', roce: 1}}"),
         "clashes with 'default'"},
    });
}

TEST(Errors, Interfaces) {
    expect_errors({
        {with_ports("interfaces: {^i: {}}"), "'port' is missing"},
        {with_ports("interfaces: {i: {port: ^fabrik, gid: main, qpn: 5}}"), "did you mean 'fabric'?"},
        {ethernet("vrf: ^red, addresses: 10.0.0.1/24", "routes: {to: default, via: 10.0.0.2}"), "no VRF named 'red'"},
        {ethernet("^pkey: 0xffff"), "for IPoIB interfaces"},
        {ethernet("^gateway4: 10.0.0.1"), "top-level list"},
        {ethernet("vlan: 0", "  ^eth1: {port: lan}"), "'eth0' already takes the untagged frames"},
        {ethernet("vlan: 5", "  eth1: {port: lan, vlan: ^5}"), "VLAN 5"},
        {ethernet("mtu: ^1501"), "exceeds the mtu 1500"},
        {ethernet("mtu: 1279, addresses: [^2001:db8::1/64]"), "raise the interface's mtu"},
        {ethernet("mtu: 1279, link-local: [^ipv6]"), "IPv6 needs an MTU of 1280"},
        {ethernet("link-local: [], addresses: [^2001:db8::1/64]"), "turned off"},
        {ethernet("link-local: [^ipv4]"), "not assigned automatically"},
        {ethernet("link-local: ^2001:db8::1"), "fe80::"},
        {ethernet("link-local: fe80::1, addresses: ^fe80::2/64"), "already has fe80::1"},
        {ethernet("addresses: ^10.0.0.0/24"), "network address"},
        {ethernet("addresses: ^10.0.0.255/24"), "broadcast address"},
        {ethernet("addresses: ^127.0.0.1/8"), "unicast"},
        {ethernet("addresses: ^10.0.0.1/33", "routes: {to: default, via: 10.0.0.2}"), "prefix length"},
        {ethernet("^adresses: 10.0.0.1/24", "routes: {to: default, via: 10.0.0.2}"), "did you mean 'addresses'?"},
        {ethernet("addresses: 10.0.0.1/24", "  ib0: {port: fabric, addresses: ^10.0.0.1/16}"), "interface 'eth0'"},
    });
}

TEST(Errors, Ipoib) {
    expect_errors({
        {ipoib("^vlan: 5"), "belongs to the GID entry"},
        {ipoib("gid: ^mian, peers: 10.0.0.1"), "did you mean 'main'?"},
        {ipoib("gid: [main, ^main]"), "twice"},
        {top("ports: {p: {type: roce, device: d, gids: {a: {address: 10.0.0.1/8}, b: {address: 10.0.0.2/8}}}}\n"
             "interfaces: {^i: {port: p}}"),
         "'gid' is missing"},
        {ipoib("pkey: ^0x8000"), "partition 0"},
        {ipoib("pkey: ^ffff"), "hexadecimal starts with 0x"},
        {ipoib("qpn: ^0x1"), "0x2 to 0xfffffe"},
        {ipoib("qpn: 72", "  ib1: {port: fabric, qpn: ^0x48}"), "'ib0' already has qpn 0x000048"},
        {ipoib("mode: ^reliable"), "connected"},
        {ipoib("mode: Connected, mtu: ^65521"), "68 to 65520"},
        {ipoib("mode: connected, max-connections: ^0"), "1 to 32768"},
        {ipoib("mode: connected, connection-idle-time: ^0"), "10ms to 24h"},
        {ipoib("mode: connected, ib-mtu: 1024, addresses: ^2001:db8::1/64"),
         "has 1020 for datagrams: raise its ib-mtu"},
        {ipoib("ib-mtu: ^1500"), "256, 512"},
        {ipoib("ib-mtu: ^4096, mtu: 4092"), "4096 + 96 bytes of RoCE headers = 4192"},
        {ipoib("mtu: ^2045"), "ib-mtu 2048 - 4 bytes of IPoIB header = 2044"},
        {ipoib("ib-mtu: 1024, addresses: ^2001:db8::1/64"), "raise its ib-mtu to 2048"},
        {gids("", "addresses: ^2001:db8::1/64"), "has 1020: the mtu 1500"},
        {gids("", "link-local: ^fe80::1"), "at least 2144"},
        {ipoib("group-range: ^10.0.0.0/8"), "IPv4 multicast prefix"},
        {ipoib("group-range: ^224.0.0.0/8"), "overlaps 224.0.0.0/24"},
        {ipoib("peers: ^192.0.3.1"), "reaches 192.0.3.1"},
        {ipoib("peers: ^02:00:00:00:00:01"), "an underlay address"},
        {ipoib("peers: [192.0.2.2, ^" + link_address("49", "c0:00:02:02") + "]"), "twice"},
        {ipoib("forward-to: ^eth0", "  eth0: {port: lan}"), "an Ethernet interface"},
        {ipoib("forward-to: ^ib1", "  ib1: {port: fabric, vrf: blue}"), "in VRF 'blue'"},
    });
}

TEST(Errors, Neighbors) {
    const auto with = [](auto make, std::string_view entries) {
        return make(fmt::format("addresses: [10.0.0.1/24, 2001:db8::1/64], neighbors: {{{}}}", entries), "");
    };
    expect_errors({
        {ethernet("^neighbours: {}"), "did you mean 'neighbors'?"},
        {with(ethernet, "^10.0.1.2: 02:00:00:00:00:02"), "not on the link"},
        {with(ethernet, "^10.0.0.1: 02:00:00:00:00:02"), "own address"},
        {with(ethernet, "^10.0.0.255: 02:00:00:00:00:02"), "broadcast"},
        {with(ethernet, "10.0.0.2: ^ff:ff:ff:ff:ff:ff"), "unicast"},
        {with(ethernet, "2001:db8::2: 02:00:00:00:00:02, ^2001:DB8:0::2: 02:00:00:00:00:02"), "duplicate neighbor"},
        {with(ipoib, "10.0.0.2: ^02:00:00:00:00:02"), "20 bytes"},
        {with(ipoib, "10.0.0.2: ^" + link_address("01", "c0:00:02:02")), "a QPN from 2"},
        {with(ipoib, "10.0.0.2: ^" + link_address("49", "c0:00:03:02")), "reaches 192.0.3.2"},
        {gids("", "neighbors: {^fe80::2: 00:00:00:49:fe:80:00:00:00:00:00:00:00:00:00:00:00:00:00:02}"), "2144"},
    });
}

TEST(Errors, Routes) {
    expect_errors({
        {routes("^{via: 10.0.0.2}"), "'to' is missing"},
        {routes("^{to: 10.1.0.0/16}"), "needs 'via' or 'interface'"},
        {routes("^{to: default, interface: eth0}"), "write 0.0.0.0/0 or ::/0"},
        {routes("{to: ^10.1.2.3/16, via: 10.0.0.2}"), "write 10.1.0.0/16"},
        {routes("{to: ^239.0.0.0/8, via: 10.0.0.2}"), "multicast"},
        {routes("{to: default, via: [10.0.0.2, ^2001:db8::2]}"), "same IP version"},
        {routes("{to: default, via: [10.0.0.2, ^10.0.0.2]}"), "twice"},
        {routes("{to: default, via: ^10.0.0.2/24}"), "without a prefix length"},
        {routes("{to: default, via: ^10.0.1.2}"), "no subnet of VRF 'default'"},
        {routes("{to: default, via: ^10.0.0.2, vrf: blue}"), "no subnet of VRF 'blue'"},
        {routes("{to: default, via: ^10.0.0.1}"), "own address"},
        {routes("{to: default, via: ^fe80::2}"), "needs an 'interface'"},
        {routes("{to: default, via: fe80::2, interface: ^eth1}"), "did you mean 'eth0'?"},
        {routes("{to: default, via: 10.0.0.2, interface: eth0, vrf: ^blue}"), "cannot leave its VRF"},
        {routes("{to: default, via: 10.0.0.2}, ^{to: 0.0.0.0/0, via: 10.0.0.3}"), "duplicate route to 0.0.0.0/0"},
        {gids("") + "routes: ^{to: 2001:db8::/32, interface: i}", "2144"},
    });
}

TEST(Errors, AreAllReportedInFileOrder) {
    const Loaded loaded = load_text("routes: [{to: x, via: y}]\nidle: z\nversion: 3\n", "test.yaml");
    EXPECT_THAT(lines(loaded.errors),
                ElementsAre(StartsWith("1:15"), StartsWith("1:23"), StartsWith("2:7"), StartsWith("3:10")));
    EXPECT_THAT(loaded.warnings, IsEmpty());
}

TEST(Errors, InAnAnchorAreReportedOnce) {
    expect_errors({{with_ports("interfaces: {a: &a {port: fabric, pkey: ^0}, b: *a, c: {<<: *a}}"), "partition 0"}});
}

TEST(Warnings, LeaveTheConfigurationGood) {
    expect_one(
        &Loaded::warnings,
        {
            {top("^cpus: {control: 3, workers: 3}"), "shares CPU 3 with the control thread"},
            {top("cpus: {control: 0, workers: [3, ^3, 3]}"), "share CPU 3"},
            {ipoib("pkey: ^0x0123"), "a full member has 0x8123"},
            {gids("a: {address: 192.0.2.1/24}, ^b: {address: 192.0.2.1/24, mac: 02:00:00:00:00:09}"), "two answers"},
            {routes("{to: default, via: ^10.9.9.9, interface: eth0}"), "taken to be on its link"},
        });
}

}  // namespace
}  // namespace isthmus::config
