#include "control/config/access.hpp"

#include "tests/unit/config/support.hpp"

namespace isthmus::config {
namespace {

std::string listing(std::string_view rules) {
    return with_ports(
        fmt::format("interfaces: {{eth0: {{port: lan, access: {{default: deny, rules: [{}]}}}}}}", rules));
}

std::string repeated(std::size_t count) {
    return fmt::format("{}", fmt::join(std::vector<std::string_view>(count, "{action: deny}"), ","));
}

TEST(AccessKey, ReadsRulesInTheirOrder) {
    const Config config = good(listing(R"(
        {name: ssh, action: Allow, protocol: TCP, source: any, destination: 10.0.0.1, destination-port: 22},
        {action: deny, protocol: 17, source: "2001:db8::/32", source-port: 1024-2047},
        {action: allow, protocol: icmpv6, icmp-type: 0}, {action: allow, protocol: tcp, established: yes})"));
    std::vector<std::string> rules;
    for (const AccessRule& rule : config.interfaces[0].access->rules) {
        rules.push_back(fmt::format("{} {} {}", rule.name, to_string(rule.action), describe_match(rule)));
    }
    EXPECT_THAT(rules, testing::ElementsAre("ssh allow tcp to 10.0.0.1/32 port 22",
                                            "2 deny udp from 2001:db8::/32 port 1024-2047", "3 allow icmpv6 type 0",
                                            "4 allow tcp established"));
    EXPECT_EQ(config.interfaces[0].access->otherwise, AccessAction::deny);
}

TEST(AccessKey, RefusesRulesThatWouldNotDoWhatTheySay) {
    expect_errors({
        {listing("^{protocol: tcp}"), "'action' is missing"},
        {listing("{action: deny, ^destination-port: 22}"), "needs 'protocol' to be tcp, udp or sctp"},
        {listing("{action: deny, protocol: ^tpc, destination-port: 22}"), "tcp, udp"},
        {listing("{action: deny, protocol: udp, ^established: true}"), "needs 'protocol' to be tcp"},
        {listing("{action: deny, protocol: tcp, established: ^false}"), "only new connections"},
        {listing("{action: deny, protocol: tcp, ^icmp-type: 8}"), "icmp or icmpv6"},
        {listing("{action: deny, protocol: tcp, source-port: ^9-8}"), "a rising range"},
        {listing("{action: deny, protocol: icmp, source: ^'::1'}"), "icmpv6 for IPv6"},
        {listing("{action: deny, source: 10.0.0.0/8, destination: ^'::/0'}"), "not of the rule's IP version"},
        {listing("{action: deny, source: ^10.0.0.1/8}"), "host bits"},
        {listing("{action: deny, protocol: ^44}"), "extension header"},
        {listing("{action: deny, name: ^7}"), "needs a letter"},
        {listing("{action: deny, name: ^default}"), "every list has"},
        {listing("{action: deny, name: a}, {action: deny, name: ^a}"), "another rule"},
        {with_ports("interfaces: {eth0: {port: lan, ^access: {rules: {action: deny}}}}"), "'default' is missing"},
    });
}

TEST(AccessKey, HasLimits) {
    const auto errors_in = [](const std::string& text) { return lines(load_text(text, "test.yaml", {}).errors); };
    const auto is_one_with = [](const char* words) { return testing::ElementsAre(testing::HasSubstr(words)); };
    EXPECT_THAT(errors_in(listing(repeated(AccessList::most_rules + 1))), is_one_with("4096"));

    std::string interfaces = "interfaces:\n";
    const auto add = [&](int vlan, std::size_t rules) {
        interfaces += fmt::format("  v{0}: {{port: lan, vlan: {0}, access: {{default: deny, rules: [{1}]}}}}\n", vlan,
                                  repeated(rules));
    };
    for (int vlan = 1; vlan <= 4; ++vlan) {
        add(vlan, AccessList::most_rules);
    }
    EXPECT_THAT(errors_in(with_ports(interfaces)), testing::IsEmpty());
    add(5, 1);
    EXPECT_THAT(errors_in(with_ports(interfaces)), is_one_with("16384 rules together"));

    std::string protocols;
    for (std::size_t count = 0; count < AccessList::most_protocols; ++count) {
        protocols += fmt::format("{{action: deny, protocol: {}}},", 100 + count);
    }
    EXPECT_THAT(errors_in(listing(protocols)), testing::IsEmpty());
    EXPECT_THAT(errors_in(listing(protocols + "{action: deny, protocol: 6}")), is_one_with("62 protocols"));
}

}  // namespace
}  // namespace isthmus::config
