// An interface's `router-advertisements`.
#include "control/config/router_advertisements.hpp"

#include <algorithm>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

using namespace std::chrono_literals;
using std::chrono::seconds;

// RFC 4861 section 6.2.1.
constexpr seconds shortest_interval = 4s;
constexpr seconds longest_interval = 1800s;
constexpr seconds longest_router_lifetime = 9000s;

constexpr std::array preferences{RouterPreference::low, RouterPreference::medium, RouterPreference::high};
const std::initializer_list<std::string_view> preference_names{"low", "medium", "high"};

std::optional<seconds> read_seconds(const Value& value, seconds least, seconds most, std::string_view why) {
    const auto duration = read_duration(value);
    if (!duration) {
        return std::nullopt;
    }
    if (*duration < least || *duration > most || *duration % 1s != 0s) {
        return value.expected(
            fmt::format("whole seconds from {} to {}{}", format_duration(least), format_duration(most), why));
    }
    return std::chrono::duration_cast<seconds>(*duration);
}

void read_interval(const Value& value, RouterAdvertisements& settings) {
    const auto interval = read_seconds(value, shortest_interval, longest_interval, "");
    settings.interval = interval.value_or(shortest_interval);  // which no lifetime is too short for
    settings.router_lifetime = RouterAdvertisements::intervals_in_a_lifetime * settings.interval;
}

void read_router_lifetime(const Value& value, RouterAdvertisements& settings) {
    assign(settings.router_lifetime,
           read_seconds(value, settings.interval, longest_router_lifetime, ", so that it outlasts the 'interval'"));
}

void read_valid_lifetime(const Value& value, RouterAdvertisements& settings) {
    assign(settings.valid_lifetime,
           read_seconds(value, settings.interval, 24h, ", so that it outlasts the 'interval'"));
    settings.preferred_lifetime = std::min(settings.preferred_lifetime, settings.valid_lifetime);
}

void read_preferred_lifetime(const Value& value, RouterAdvertisements& settings) {
    assign(settings.preferred_lifetime, read_seconds(value, settings.interval, settings.valid_lifetime,
                                                     ", which are the 'interval' and the 'valid-lifetime'"));
}

void read_preference(const Value& value, RouterAdvertisements& settings) {
    if (const auto choice = read_choice(value, preference_names)) {
        settings.preference = preferences.at(*choice);
    }
}

void print_preference(Printer& out, const RouterAdvertisements& settings) {
    out.put(preference_names.begin()[std::ranges::find(preferences, settings.preference) - preferences.begin()]);
}

void read_dns_servers(const Value& value, RouterAdvertisements& settings) {
    for (const Value& item : value.items(RouterAdvertisements::most_dns_servers)) {
        const auto server = read_address(item);
        if (server && server->is_ipv4()) {
            item.error("an advertisement carries only IPv6 addresses");
        } else if (server && std::ranges::count(settings.dns_servers, *server) != 0) {
            item.error("{} is listed twice", to_string(*server));
        } else if (server) {
            settings.dns_servers.push_back(*server);
        }
    }
}

template <seconds RouterAdvertisements::* field>
void print_seconds(Printer& out, const RouterAdvertisements& settings) {
    out.put(format_duration(settings.*field));
}

template <bool RouterAdvertisements::* field>
Key<RouterAdvertisements, RouterAdvertisements> flag(std::string_view name) {
    return {name,
            [](const Value& value, RouterAdvertisements& settings) { assign(settings.*field, read_boolean(value)); },
            [](Printer& out, const RouterAdvertisements& settings) { out.put_boolean(settings.*field); }};
}

const Keys<RouterAdvertisements, RouterAdvertisements> advertisement_keys{{
    {"interval", read_interval, print_seconds<&RouterAdvertisements::interval>},
    flag<&RouterAdvertisements::default_router>("default-router"),
    {"router-lifetime", read_router_lifetime, print_seconds<&RouterAdvertisements::router_lifetime>},
    {"preference", read_preference, print_preference},
    flag<&RouterAdvertisements::autonomous>("autonomous"),
    {"valid-lifetime", read_valid_lifetime, print_seconds<&RouterAdvertisements::valid_lifetime>},
    {"preferred-lifetime", read_preferred_lifetime, print_seconds<&RouterAdvertisements::preferred_lifetime>},
    flag<&RouterAdvertisements::managed>("managed"),
    flag<&RouterAdvertisements::other_config>("other-config"),
    flag<&RouterAdvertisements::advertise_mtu>("advertise-mtu"),
    {"dns-servers", read_dns_servers,
     [](Printer& out, const RouterAdvertisements& settings) { out.list(settings.dns_servers); }},
}};

}  // namespace

void read_router_advertisements(const Value& value, InterfaceDraft& draft) {
    const auto settings = std::make_shared<RouterAdvertisements>();
    advertisement_keys.read(value, *settings);
    check_family(value.key(), IpAddress::unspecified(Family::ipv6), draft);
    draft.interface.router_advertisements = settings;
}

void print_router_advertisements(Printer& out, const Interface& interface) {
    if (interface.router_advertisements) {
        advertisement_keys.print(out, *interface.router_advertisements);
    }
}

}  // namespace isthmus::config
