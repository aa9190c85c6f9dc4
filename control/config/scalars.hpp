// Reads single values in the spellings people use. Each function reports its own failure.
#pragma once

#include "control/config/value.hpp"

namespace isthmus::config {

/// Free text on one line.
std::optional<std::string> read_text(const Value& value);
/// The name of something being declared.
std::optional<std::string> read_name(const Value& value);

/// Decimal, or hexadecimal after 0x.
std::optional<std::uint32_t> read_number(const Value& value, std::uint32_t least, std::uint32_t most);
std::optional<Duration> read_duration(const Value& value);
std::string format_duration(Duration duration);

/// Reports nothing, for the keys that take other words too.
std::optional<bool> as_boolean(const Value& value);
std::optional<bool> read_boolean(const Value& value);
/// The position among `words` of the one given, in any letter case.
std::optional<std::size_t> read_choice(const Value& value, std::initializer_list<std::string_view> words);

std::optional<VlanId> read_vlan(const Value& value);
/// Unicast only.
std::optional<LinkAddress> read_link_address(const Value& value, LinkType type);
std::optional<MacAddress> read_mac(const Value& value);

/// Unicast only.
std::optional<IpAddress> read_address(const Value& value);
std::optional<IpAddress> read_multicast_group(const Value& value);
/// One node's address with the length of its subnet. One that no node can have is reported, but still given.
std::optional<Prefix> read_host_prefix(const Value& value);
/// A bare address is a network of one. Host bits are reported and cleared.
std::optional<Prefix> read_network(const Value& value);

}  // namespace isthmus::config
