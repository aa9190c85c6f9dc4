// The compiled rules are held to a plain reading of them, one after the other.
#include <random>

#include "dataplane/access/guard.hpp"
#include "tests/unit/dataplane/rig.hpp"

namespace isthmus::test {
namespace {

struct Flow {
    IpAddress source;
    IpAddress destination;
    IpProtocol protocol{};
    std::uint16_t source_port = 0;
    std::uint16_t destination_port = 0;
    std::uint8_t flags = 0;
    bool is_later_fragment = false;
    bool has_options = false;
};

bool matches(const AccessRule& rule, const Flow& flow) {
    const auto holds = [](const std::optional<Prefix>& prefix, const IpAddress& address) {
        return !prefix || (prefix->address.family() == address.family() && prefix->contains(address));
    };
    const auto spans = [](const std::optional<PortRange>& range, std::uint16_t port) {
        return !range || (range->first <= port && port <= range->last);
    };
    if (!holds(rule.source, flow.source) || !holds(rule.destination, flow.destination) ||
        rule.protocol.value_or(flow.protocol) != flow.protocol) {
        return false;
    }
    if (flow.is_later_fragment) {
        return !rule.reads_transport_header() || rule.action == AccessAction::allow;
    }
    return spans(rule.source_port, flow.source_port) && spans(rule.destination_port, flow.destination_port) &&
           (!rule.icmp_type || rule.icmp_type == flow.source_port >> 8) &&
           (!rule.established || (flow.flags & 0x14) != 0);
}

Buffer packet_of(const Flow& flow) {
    Buffer rest;
    const auto add_transport = [&] {
        append(rest, bytes_of(UdpHeader{flow.source_port, flow.destination_port}));
        append(rest, std::array<std::uint8_t, 12>{0, 0, 0, 0, 0x50, flow.flags});
    };
    Buffer packet;
    if (flow.source.is_ipv4()) {
        rest.resize(flow.has_options ? 4 : 0, 1);
        add_transport();
        append(packet, bytes_of(Ipv4Header{.version_and_length = std::uint8_t(flow.has_options ? 0x46 : 0x45),
                                           .total_length = std::uint16_t(20 + rest.size()),
                                           .fragment = std::uint16_t(flow.is_later_fragment ? 100 : 0),
                                           .protocol = flow.protocol,
                                           .source = flow.source.ipv4(),
                                           .destination = flow.destination.ipv4()}));
    } else {
        IpProtocol first = flow.protocol;
        if (flow.is_later_fragment || flow.has_options) {
            rest = {static_cast<std::uint8_t>(flow.protocol), 0, 1, 0, 0, 0, 0, 0};
            first = flow.is_later_fragment ? IpProtocol::ipv6_fragment : IpProtocol::ipv6_options;
        }
        add_transport();
        append(packet, bytes_of(Ipv6Header{.payload_length = std::uint16_t(rest.size()),
                                           .protocol = first,
                                           .source = flow.source,
                                           .destination = flow.destination}));
    }
    append(packet, rest);
    return packet;
}

/// From few enough values that rules overlap, and flows fall on their edges.
class Dice {
public:
    explicit Dice(unsigned seed) : random_(seed) {}

    Flow flow() {
        const bool is_ipv4 = is_heads();
        return {address(is_ipv4), address(is_ipv4),           protocol(is_ipv4), port(),
                port(),           std::uint8_t(below(0x100)), below(8) == 0,     below(8) == 0};
    }

    AccessRule rule() {
        const bool is_ipv4 = is_heads();
        AccessRule rule{.action = is_heads() ? AccessAction::allow : AccessAction::deny};
        rule.source = below(4) != 0 ? std::optional{prefix(is_ipv4)} : std::nullopt;
        rule.destination = below(4) != 0 ? std::optional{prefix(is_ipv4)} : std::nullopt;
        if (below(8) != 0 || !rule.source) {
            rule.protocol = protocol(is_ipv4);
            rule.source_port = has_ports(*rule.protocol) && is_heads() ? std::optional{range()} : std::nullopt;
            rule.destination_port = has_ports(*rule.protocol) && is_heads() ? std::optional{range()} : std::nullopt;
            rule.established = rule.protocol == IpProtocol::tcp && is_heads();
        }
        if ((rule.protocol == IpProtocol::icmp || rule.protocol == IpProtocol::icmpv6) && is_heads()) {
            rule.icmp_type = port() >> 8;
        }
        return rule;
    }

private:
    unsigned below(unsigned limit) { return random_() % limit; }
    bool is_heads() { return below(2) == 0; }
    std::uint16_t port() { return std::array{0, 1, 255, 256, 257, 0x7fff, 0x8000, 0xffff}.at(below(8)); }
    PortRange range() {
        const auto [first, last] = std::minmax({port(), port()});
        return {first, last};
    }
    IpProtocol protocol(bool is_ipv4) {
        using enum IpProtocol;
        return std::array{tcp, tcp, udp, sctp, is_ipv4 ? icmp : icmpv6, ospf}.at(below(6));
    }
    IpAddress address(bool is_ipv4) {
        IpAddress address = ip(is_ipv4 ? "10.0.0.0" : "2001:db8::");
        address.bytes.at(is_ipv4 ? 13 + below(3) : 3 + 4 * below(4)) ^= is_heads() ? 1 : 0x80;
        return address;
    }
    Prefix prefix(bool is_ipv4) {
        Prefix prefix = Prefix::host(address(is_ipv4));
        prefix.length -= is_heads() ? 0 : below(prefix.length + 1);
        return prefix.network();
    }

    std::mt19937 random_;
};

template <class Header>
void expect_same_key(const Classifier& classifier, const Buffer& packet, Guard::Ground expected) {
    AccessKey<Header> key{};
    if (classifier.read_plain(*header_at<Header>(packet), packet.size(), key)) {
        // As many as the widest of the library's loops takes.
        const std::vector keys(burst_size, key);
        std::vector<Guard::Ground> grounds(burst_size, ~0U);
        classifier.classify<Header>(keys, grounds.data());
        EXPECT_THAT(grounds, testing::Each(expected));
    }
}

using Access = Rig;

TEST_F(Access, TheFirstRuleThatMatchesDecides) {
    std::size_t matched = 0;
    for (unsigned seed = 0; seed < 60; ++seed) {
        Dice dice{seed};
        const auto list = std::make_shared<AccessList>();
        std::generate_n(std::back_inserter(list->rules), seed == 0 ? 1500 : seed, [&] { return dice.rule(); });
        const Guard guard{list, Classifier::compile(list->rules).value(), 1};
        for (int count = 0; count < 300; ++count) {
            const Flow flow = dice.flow();
            const auto rule = std::ranges::find_if(list->rules, [&](const auto& each) { return matches(each, flow); });
            const Guard::Ground expected = rule != list->rules.end() ? rule - list->rules.begin() + 1 : 0;
            matched += expected != 0 ? 1 : 0;
            const Buffer packet = packet_of(flow);
            ASSERT_EQ(guard.judge(parse_ip(packet).value()), expected) << "seed " << seed << ", flow " << count;
            (flow.source.is_ipv4() ? expect_same_key<Ipv4Header> : expect_same_key<Ipv6Header>)(*guard.classifier(),
                                                                                                packet, expected);
        }
    }
    EXPECT_GT(matched, 5000);
}

TEST_F(Access, KeepsTheOrderOfABurstAndAllocatesNothing) {
    const auto list = std::make_shared<AccessList>(
        AccessList{.rules = {{.action = AccessAction::deny, .destination = prefix("198.18.1.3/32")}}});
    const auto guard = std::make_shared<Guard>(list, Classifier::compile(list->rules).value(), 2);
    InterfaceState state = dataplane.tables().interface(eth0);
    state.duties.guard = guard;
    dataplane.tables().publish(eth0, state);
    add_fabric_host(2);
    add_fabric_host(3);
    for (std::uint8_t mark = 0; mark < 9; ++mark) {
        lan.inject(from_lan(udp(mark % 3 == 0 ? "198.18.1.3" : "198.18.1.2", mark)));
    }
    const std::size_t before = heap_allocations();
    run();
    EXPECT_EQ(heap_allocations(), before);

    std::vector<int> marks;
    for (const Buffer& frame : fabric.take()) {
        marks.push_back(unwrap(frame).back());
    }
    EXPECT_THAT(marks, testing::ElementsAre(1, 2, 4, 5, 7, 8));
    EXPECT_EQ(guard->total(1, &Traffic::packets), 3);
    EXPECT_EQ(guard->total(Guard::by_default, &Traffic::bytes), 6 * 64);
}

}  // namespace
}  // namespace isthmus::test
