#include "control/config/scalars.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "lib/base/text.hpp"

namespace isthmus::config {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_name = 32;

bool is_alphanumeric(char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::optional<std::uint64_t> parse_digits(std::string_view digits, int base) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
    return error == std::errc{} && end == digits.end() ? std::optional{number} : std::nullopt;
}

std::optional<Duration> time_unit(std::string_view name) {
    constexpr std::array<std::pair<std::string_view, Duration>, 7> units{
        {{"", 1s}, {"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"min", 1min}, {"h", 1h}, {"d", 24h}}};
    const auto* unit = std::ranges::find(units, name, [](const auto& pair) { return pair.first; });
    return unit != units.end() ? std::optional{unit->second} : std::nullopt;
}

}  // namespace

std::optional<std::string> read_text(const Value& value) {
    if (value.text().empty() || printable(value.text()) != value.text()) {
        return value.expected("one line of text");
    }
    return std::string{value.text()};
}

std::optional<std::string> read_name(const Value& value) {
    const std::string_view name = value.text();
    const auto is_allowed = [](char c) { return is_alphanumeric(c) || c == '_' || c == '.' || c == '-'; };
    if (name.empty() || name.size() > longest_name || !is_alphanumeric(name[0]) ||
        !std::ranges::all_of(name, is_allowed)) {
        return value.expected(fmt::format(
            "a name of 1 to {} letters, digits, '_', '.' and '-' that starts with a letter or digit", longest_name));
    }
    return std::string{name};
}

std::optional<std::uint32_t> read_number(const Value& value, std::uint32_t least, std::uint32_t most) {
    const std::string_view text = value.text();
    const bool is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    const auto number = is_hexadecimal ? parse_digits(text.substr(2), 16) : parse_digits(text, 10);
    // Below 8, every base gives the same number.
    if (number && !is_hexadecimal && text[0] == '0' && *number >= 8) {
        return value.error("{} could be decimal, octal or hexadecimal; write {} or 0x{}", quote(text), *number,
                           *number);
    }
    if (number && *number >= least && *number <= most) {
        return *number;
    }
    if (is_hexadecimal) {
        return value.expected(fmt::format("a number from {:#x} to {:#x}", least, most));
    }
    const bool lacks_prefix = !number && parse_digits(text, 16);
    return value.expected(
        fmt::format("a number from {} to {}{}", least, most, lacks_prefix ? " (hexadecimal starts with 0x)" : ""));
}

std::optional<Duration> read_duration(const Value& value) {
    const std::string text = lower_case(value.text());
    const char* const last = text.data() + text.size();
    double count = 0;
    const auto [end, error] = std::from_chars(text.data(), last, count, std::chars_format::fixed);
    const auto unit = time_unit({end != last && *end == ' ' ? end + 1 : end, last});
    if (error != std::errc{} || !unit || !std::isfinite(count) || count * *unit < 10ms || count * *unit > 24h) {
        return value.expected("a duration from 10ms to 24h, such as 500ms, 30s or 2m");
    }
    return std::chrono::round<std::chrono::milliseconds>(count * *unit);
}

std::string format_duration(Duration duration) {
    return duration % 1s == 0s ? fmt::format("{}s", duration / 1s) : fmt::format("{}ms", duration / 1ms);
}

std::optional<bool> as_boolean(const Value& value) {
    const std::string word = lower_case(value.text());
    if (word == "true" || word == "yes" || word == "on") {
        return true;
    }
    if (word == "false" || word == "no" || word == "off") {
        return false;
    }
    return std::nullopt;
}

std::optional<bool> read_boolean(const Value& value) {
    const auto is_on = as_boolean(value);
    return is_on ? is_on : value.expected("true or false");
}

std::optional<std::size_t> read_choice(const Value& value, std::initializer_list<std::string_view> words) {
    const auto* found = std::ranges::find(words, lower_case(value.text()));
    if (found == words.end()) {
        return value.expected(alternatives(words));
    }
    return found - words.begin();
}

std::optional<VlanId> read_vlan(const Value& value) {
    const auto number = read_number(value, 0, 4094);
    return number ? std::optional{VlanId{static_cast<std::uint16_t>(*number)}} : std::nullopt;
}

std::optional<LinkAddress> read_link_address(const Value& value, LinkType type) {
    const bool is_mac = type == LinkType::ethernet;
    const auto address = parse_link_address(value.text());
    if (!address || type_of(*address) != type) {
        return value.expected(is_mac ? "a MAC address of 6 bytes, such as 02:00:00:00:00:01"
                                     : "an IPoIB link address of 20 bytes (flags, 3 of QPN, 16 of GID)");
    }
    if (!is_unicast(*address)) {
        return value.expected(is_mac ? "a unicast MAC address (not zero, and with an even first byte)"
                                     : "a unicast IPoIB link address (a QPN from 2 to 0xfffffe and a unicast GID)");
    }
    return address;
}

std::optional<MacAddress> read_mac(const Value& value) {
    const auto address = read_link_address(value, LinkType::ethernet);
    return address ? std::optional{std::get<MacAddress>(*address)} : std::nullopt;
}

std::optional<IpAddress> read_address(const Value& value) {
    const auto address = IpAddress::parse(value.text());
    if (!address) {
        return value.expected(Prefix::parse(value.text()) ? "an address without a prefix length"
                                                          : "an IPv4 or IPv6 address");
    }
    if (!address->is_unicast()) {
        return value.expected("a unicast address");
    }
    return address;
}

std::optional<IpAddress> read_multicast_group(const Value& value) {
    const auto group = IpAddress::parse(value.text());
    return group && group->is_multicast() ? group
                                          : value.expected("an IP multicast group, such as 239.1.2.3 or ff05::3");
}

std::optional<Prefix> read_host_prefix(const Value& value) {
    const auto prefix = Prefix::parse(value.text());
    if (!prefix) {
        if (const auto bare = IpAddress::parse(value.text())) {
            return value.error("{} needs a prefix length, such as {}/{}", quote(value.text()), to_string(*bare),
                               bare->is_ipv4() ? 24 : 64);
        }
        return value.expected("an address with its prefix length, such as 192.0.2.1/24 or 2001:db8::1/64");
    }
    if (!prefix->address.is_unicast()) {
        value.expected("a unicast address");
    } else if (prefix->broadcast() && (prefix->address == prefix->broadcast() || *prefix == prefix->network())) {
        value.error("{} is the {} address of {}; use a host's address", to_string(prefix->address),
                    *prefix == prefix->network() ? "network" : "broadcast", to_string(prefix->network()));
    }
    return prefix;
}

std::optional<Prefix> read_network(const Value& value) {
    const auto prefix = Prefix::parse(value.text());
    if (!prefix) {
        const auto bare = IpAddress::parse(value.text());
        return bare ? std::optional{Prefix::host(*bare)}
                    : value.expected("a prefix, such as 198.51.100.0/24 or 2001:db8::/32");
    }
    if (*prefix != prefix->network()) {
        value.error("{} has host bits set; write {}", to_string(*prefix), to_string(prefix->network()));
    }
    return prefix->network();
}

}  // namespace isthmus::config
