// Which packets an interface lets in.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/net/headers.hpp"

namespace isthmus {

enum class AccessAction : std::uint8_t { allow, deny };
enum class ReversePath : std::uint8_t { off, loose, strict };

struct PortRange {
    std::uint16_t first = 0;
    std::uint16_t last = 0;

    auto operator<=>(const PortRange&) const = default;
};

/// What is absent matches anything.
struct AccessRule {
    std::string name;
    AccessAction action{};
    std::optional<IpProtocol> protocol;
    std::optional<Prefix> source;
    std::optional<Prefix> destination;
    std::optional<PortRange> source_port;
    std::optional<PortRange> destination_port;
    std::optional<std::uint8_t> icmp_type;
    bool established = false;  // TCP with ACK or RST

    bool applies_to(Family family) const;
    bool reads_transport_header() const { return source_port || destination_port || icmp_type || established; }
    bool operator==(const AccessRule&) const = default;
};

struct AccessList {
    static constexpr std::size_t most_rules = 4096;
    static constexpr std::size_t most_protocols = 62;

    ReversePath reverse_path = ReversePath::off;
    std::vector<AccessRule> rules;  // the first that matches decides
    AccessAction otherwise = AccessAction::allow;

    bool operator==(const AccessList&) const = default;
};

/// The names of the counters that a list has beside those of its rules.
inline constexpr std::string_view default_counter = "default";
inline constexpr std::string_view unreadable_counter = "unreadable";
inline constexpr std::string_view reverse_path_counter = "reverse-path";

inline bool has_ports(IpProtocol protocol) {
    return protocol == IpProtocol::tcp || protocol == IpProtocol::udp || protocol == IpProtocol::sctp;
}

/// Takes lower case.
std::optional<IpProtocol> protocol_named(std::string_view name);
/// Its number, if it has no name.
std::string name_of(IpProtocol protocol);
std::string to_string(AccessAction action);
std::string to_string(ReversePath check);
std::string to_string(PortRange range);
/// Such as "tcp from 10.0.0.0/8 to any port 22".
std::string describe_match(const AccessRule& rule);

}  // namespace isthmus
