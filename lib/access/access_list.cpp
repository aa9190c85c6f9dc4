#include "lib/access/access_list.hpp"

#include <algorithm>

namespace isthmus {
namespace {

struct Named {
    std::string_view name;
    IpProtocol protocol;
};

constexpr auto protocols = std::to_array<Named>({{"icmp", IpProtocol::icmp},
                                                 {"igmp", IpProtocol::igmp},
                                                 {"tcp", IpProtocol::tcp},
                                                 {"udp", IpProtocol::udp},
                                                 {"gre", IpProtocol{47}},
                                                 {"esp", IpProtocol{50}},
                                                 {"ah", IpProtocol{51}},
                                                 {"icmpv6", IpProtocol::icmpv6},
                                                 {"ospf", IpProtocol::ospf},
                                                 {"sctp", IpProtocol::sctp}});

std::string describe_end(const char* word, const std::optional<Prefix>& prefix, const std::optional<PortRange>& port) {
    if (!prefix && !port) {
        return "";
    }
    return word + (prefix ? to_string(*prefix) : "any") + (port ? " port " + to_string(*port) : "");
}

}  // namespace

bool AccessRule::applies_to(Family family) const {
    const auto fits = [&](const std::optional<Prefix>& prefix) {
        return !prefix || prefix->address.family() == family;
    };
    return fits(source) && fits(destination) &&
           protocol != (family == Family::ipv4 ? IpProtocol::icmpv6 : IpProtocol::icmp);
}

std::optional<IpProtocol> protocol_named(std::string_view name) {
    const auto* const found = std::ranges::find(protocols, name, &Named::name);
    return found != protocols.end() ? std::optional{found->protocol} : std::nullopt;
}

std::string name_of(IpProtocol protocol) {
    const auto* const found = std::ranges::find(protocols, protocol, &Named::protocol);
    return found != protocols.end() ? std::string{found->name} : std::to_string(static_cast<unsigned>(protocol));
}

std::string to_string(AccessAction action) {
    return action == AccessAction::allow ? "allow" : "deny";
}

std::string to_string(ReversePath check) {
    return std::array{"off", "loose", "strict"}.at(static_cast<std::size_t>(check));
}

std::string to_string(PortRange range) {
    const std::string first = std::to_string(range.first);
    return range.last == range.first ? first : first + "-" + std::to_string(range.last);
}

std::string describe_match(const AccessRule& rule) {
    return (rule.protocol ? name_of(*rule.protocol) : "any") +
           (rule.icmp_type ? " type " + std::to_string(*rule.icmp_type) : "") +
           describe_end(" from ", rule.source, rule.source_port) +
           describe_end(" to ", rule.destination, rule.destination_port) + (rule.established ? " established" : "");
}

}  // namespace isthmus
