// An interface's `access` key.
#include "control/config/access.hpp"

#include <algorithm>
#include <charconv>

#include "control/config/sections.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::config {
namespace {

struct AccessDraft {
    Draft& root;
    Access access;
};

bool is_any(const Value& value) {
    return lower_case(value.text()) == "any";
}

bool is_number(std::string_view text) {
    return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

void read_action(const Value& value, AccessAction& action) {
    assign(action, read_choice(value, {"allow", "deny"}));
}

void read_rule_name(const Value& value, AccessRule& rule) {
    const auto name = read_name(value);
    if (name && is_number(*name)) {
        value.error("a rule without a name goes by its number, so a name needs a letter");
    } else if (name == default_counter || name == unreadable_counter || name == reverse_path_counter) {
        value.error("{} is the name of a counter that every list has; choose another", quote(*name));
    } else {
        assign(rule.name, name);
    }
}

void print_rule_name(Printer& out, const AccessRule& rule) {
    if (!is_number(rule.name)) {
        out.put(rule.name);
    }
}

void read_protocol(const Value& value, AccessRule& rule) {
    rule.protocol = protocol_named(lower_case(value.text()));
    if (rule.protocol || is_any(value)) {
        return;
    }
    if (!is_number(value.text().substr(0, 1))) {
        value.expected("tcp, udp, sctp, icmp, icmpv6, igmp, gre, esp, ah, ospf, any or a protocol's number");
    } else if (const auto number = read_number(value, 0, 0xff); number && is_extension(IpProtocol(*number))) {
        value.error("{} is an IPv6 extension header, and rules see the protocol behind those", *number);
    } else if (number) {
        rule.protocol = IpProtocol(*number);
    }
}

void print_protocol(Printer& out, const AccessRule& rule) {
    if (rule.protocol) {
        out.put(name_of(*rule.protocol));
    }
}

template <auto Field>
void read_prefix(const Value& value, AccessRule& rule) {
    if (is_any(value)) {
        return;
    }
    rule.*Field = read_network(value);
    if (!rule.applies_to(Family::ipv4) && !rule.applies_to(Family::ipv6)) {
        value.error("{} is not of the rule's IP version; note that icmp is for IPv4, and icmpv6 for IPv6",
                    to_string(*std::exchange(rule.*Field, std::nullopt)));
    }
}

std::optional<PortRange> parse_range(std::string_view text) {
    const auto parse_port = [](std::string_view digits, std::uint16_t& port) {
        const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
        return error == std::errc{} && end == digits.end();
    };
    const std::size_t dash = text.find('-');
    PortRange range;
    const bool is_sound = parse_port(text.substr(0, dash), range.first) &&
                          parse_port(dash == std::string_view::npos ? text : text.substr(dash + 1), range.last);
    return is_sound && range.first <= range.last ? std::optional{range} : std::nullopt;
}

template <auto Field>
void read_port_range(const Value& value, AccessRule& rule) {
    rule.*Field = parse_range(value.text());
    if (!(rule.*Field) && !is_any(value)) {
        value.expected("one port from 0 to 65535, or a rising range such as 1024-2047");
    }
}

void read_established(const Value& value, AccessRule& rule) {
    rule.established = as_boolean(value).value_or(false);
    if (!rule.established) {
        value.expected("true (to match only new connections, let a rule for established ones come first)");
    }
}

void read_icmp_type(const Value& value, AccessRule& rule) {
    assign(rule.icmp_type, read_number(value, 0, 0xff));
}

void print_icmp_type(Printer& out, const AccessRule& rule) {
    if (rule.icmp_type) {
        out.put(*rule.icmp_type);
    }
}

void print_established(Printer& out, const AccessRule& rule) {
    if (rule.established) {
        out.put_boolean(true);
    }
}

template <auto Field, class Model>
void print_field(Printer& out, const Model& model) {
    out.put(model.*Field);
}

const Keys<AccessRule, AccessRule> rule_keys{
    {
        {"name", read_rule_name, print_rule_name},
        {"action", [](const Value& value, AccessRule& rule) { read_action(value, rule.action); },
         print_field<&AccessRule::action>},
        {"protocol", read_protocol, print_protocol},
        {"source", read_prefix<&AccessRule::source>, print_field<&AccessRule::source>},
        {"destination", read_prefix<&AccessRule::destination>, print_field<&AccessRule::destination>},
        {"source-port", read_port_range<&AccessRule::source_port>, print_field<&AccessRule::source_port>},
        {"destination-port", read_port_range<&AccessRule::destination_port>,
         print_field<&AccessRule::destination_port>},
        {"icmp-type", read_icmp_type, print_icmp_type},
        {"established", read_established, print_established},
    },
    {{{"state", "ct"}, "the list keeps no state; 'established: true' matches TCP with ACK or RST"}}};

void check_protocol(const Section& section, const AccessRule& rule) {
    const auto check = [&](std::string_view key, bool is_given, bool fits, std::string_view wanted) {
        if (is_given && !fits) {
            section.find(key)->key().error("'{}' needs 'protocol' to be {}", key, wanted);
        }
    };
    const bool with_ports = rule.protocol && has_ports(*rule.protocol);
    check("source-port", rule.source_port.has_value(), with_ports, "tcp, udp or sctp");
    check("destination-port", rule.destination_port.has_value(), with_ports, "tcp, udp or sctp");
    check("icmp-type", rule.icmp_type.has_value(),
          rule.protocol == IpProtocol::icmp || rule.protocol == IpProtocol::icmpv6, "icmp or icmpv6");
    check("established", rule.established, rule.protocol == IpProtocol::tcp, "tcp");
}

void read_rules(const Value& value, AccessDraft& draft) {
    const std::vector<Value> items = value.items(AccessList::most_rules);
    const std::size_t before = std::exchange(draft.root.access_rule_count, draft.root.access_rule_count + items.size());
    if (draft.root.access_rule_count > max_access_rules) {
        if (before <= max_access_rules) {
            value.key().error("the interfaces have more than {} rules together", max_access_rules);
        }
        return;
    }
    std::set<std::string> names;
    std::set<IpProtocol> protocols;
    for (const Value& item : items) {
        AccessRule rule{.name = std::to_string(draft.access.rules.size() + 1)};
        const Section section = rule_keys.read(item, rule);
        section.require(item, "action", "give allow or deny");
        if (section.is_sound({"protocol"})) {
            check_protocol(section, rule);
        }
        if (!names.insert(rule.name).second) {
            section.find("name")->error("another rule of this list is named {}", quote(rule.name));
        }
        if (rule.protocol && protocols.insert(*rule.protocol).second &&
            protocols.size() == AccessList::most_protocols + 1) {
            item.error("a list names at most {} protocols", AccessList::most_protocols);
        }
        draft.access.rules.push_back(std::move(rule));
    }
}

void read_reverse_path(const Value& value, AccessDraft& draft) {
    if (as_boolean(value) != false) {
        assign(draft.access.reverse_path, read_choice(value, {"off", "loose", "strict"}));
    }
}

void print_rules(Printer& out, const Access& access) {
    out.list(access.rules, [&](const AccessRule& rule) { rule_keys.print(out, rule); });
}

const Keys<AccessDraft, Access> access_keys{{
    {"reverse-path", read_reverse_path, print_field<&Access::reverse_path>},
    {"rules", read_rules, print_rules},
    {"default", [](const Value& value, AccessDraft& draft) { read_action(value, draft.access.otherwise); },
     print_field<&Access::otherwise>},
}};

}  // namespace

void read_access(const Value& value, InterfaceDraft& draft) {
    AccessDraft read{.root = draft.root};
    const Section section = access_keys.read(value, read);
    if (!read.access.rules.empty()) {
        section.require(value.key(), "default", "say whether to allow or deny what no rule matches");
    }
    draft.interface.access = std::make_shared<const Access>(std::move(read.access));
}

void print_access(Printer& out, const Interface& interface) {
    if (interface.access) {
        access_keys.print(out, *interface.access);
    }
}

}  // namespace isthmus::config
