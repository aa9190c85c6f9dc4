#include "lib/neighbor/router_messages.hpp"

#include "lib/neighbor/discovery.hpp"
#include "lib/neighbor/options.hpp"

namespace isthmus {
namespace {

using std::chrono::seconds;

constexpr std::uint8_t solicitation_type = 133;
constexpr std::size_t solicitation_size = 8;
constexpr std::uint8_t autonomous_prefix_length = 64;  // on Ethernet and on IPoIB

struct AdvertisementHeader {
    static constexpr std::uint8_t managed_flag = 0x80;
    static constexpr std::uint8_t other_config_flag = 0x40;
    static constexpr unsigned preference_shift = 3;

    std::uint8_t type = 134;
    std::uint8_t code = 0;
    Be16 checksum;
    std::uint8_t hop_limit = 0;  // this and the two times are left to the hosts
    std::uint8_t flags = 0;
    Be16 router_lifetime;
    Be32 reachable_time;
    Be32 retransmit_time;
};

struct MtuOption {
    DiscoveryOption type = DiscoveryOption::mtu;
    std::uint8_t units = 1;
    Be16 reserved;
    Be32 mtu;
};

struct PrefixOption {
    static constexpr std::uint8_t on_link_flag = 0x80;
    static constexpr std::uint8_t autonomous_flag = 0x40;

    DiscoveryOption type = DiscoveryOption::prefix;
    std::uint8_t units = 4;
    std::uint8_t length = 0;
    std::uint8_t flags = on_link_flag;
    Be32 valid_lifetime;
    Be32 preferred_lifetime;
    Be32 reserved;
    IpAddress prefix;
};

/// The addresses follow.
struct DnsOption {
    DiscoveryOption type = DiscoveryOption::dns_servers;
    std::uint8_t units = 1;
    Be16 reserved;
    Be32 lifetime;
};

Be32 to_wire(seconds lifetime) {
    return static_cast<std::uint32_t>(lifetime.count());
}

Buffer prefix_option(const Prefix& prefix, bool autonomous, seconds valid, seconds preferred) {
    PrefixOption option{.length = prefix.length,
                        .valid_lifetime = to_wire(valid),
                        .preferred_lifetime = to_wire(preferred),
                        .prefix = prefix.address};
    option.flags |= autonomous && prefix.length == autonomous_prefix_length ? PrefixOption::autonomous_flag : 0;
    return {bytes_of(option).begin(), bytes_of(option).end()};
}

Buffer dns_option(std::span<const IpAddress> servers, seconds lifetime) {
    DnsOption header{.lifetime = to_wire(lifetime)};
    header.units += servers.size_bytes() / discovery_option_unit;
    Buffer option(bytes_of(header).begin(), bytes_of(header).end());
    for (const IpAddress& server : servers) {
        append(option, server.bytes);
    }
    return option;
}

Buffer common_part(const RouterAdvertisement& content, const LinkAddress& own) {
    AdvertisementHeader header{.router_lifetime = static_cast<std::uint16_t>(content.router_lifetime.count())};
    header.flags = (content.managed ? AdvertisementHeader::managed_flag : 0) |
                   (content.other_config ? AdvertisementHeader::other_config_flag : 0);
    if (content.router_lifetime != seconds{}) {
        header.flags |= static_cast<unsigned>(content.preference) << AdvertisementHeader::preference_shift;
    }
    Buffer message(bytes_of(header).begin(), bytes_of(header).end());
    append_link_option(message, DiscoveryOption::source_link, own);
    if (content.mtu) {
        append(message, bytes_of(MtuOption{.mtu = *content.mtu}));
    }
    return message;
}

std::vector<Buffer> other_options(const RouterAdvertisement& content) {
    std::vector<Buffer> options;
    for (const Prefix& prefix : content.prefixes) {
        options.push_back(
            prefix_option(prefix, content.autonomous, content.valid_lifetime, content.preferred_lifetime));
    }
    for (const Prefix& prefix : content.retired_prefixes) {
        options.push_back(prefix_option(prefix, true, {}, {}));  // without the flag, hosts would keep their addresses
    }
    if (!content.dns_servers.empty()) {
        options.push_back(dns_option(content.dns_servers, content.dns_lifetime));
    }
    for (const IpAddress& server : content.retired_dns_servers) {
        options.push_back(dns_option({&server, 1}, {}));
    }
    return options;
}

}  // namespace

bool is_router_solicitation(const IpPacket& packet) {
    return packet.family() == Family::ipv6 && packet.is_icmp() && !packet.payload.empty() &&
           packet.payload[0] == solicitation_type;
}

bool is_valid_router_solicitation(const IpPacket& packet, LinkType link) {
    std::optional<LinkAddress> sender;
    return packet.hop_limit == discovery_hop_limit && packet.payload.size() >= solicitation_size &&
           packet.payload[1] == 0 && packet.has_valid_message() &&
           read_link_option(packet.payload.subspan(solicitation_size), DiscoveryOption::source_link, link, sender) &&
           !(sender && packet.source.is_unspecified());
}

std::vector<Buffer> build_router_advertisements(const RouterAdvertisement& content, const LinkAddress& own) {
    const Buffer common = common_part(content, own);
    std::vector<Buffer> messages{common};
    for (const Buffer& option : other_options(content)) {
        if (sizeof(Ipv6Header) + messages.back().size() + option.size() > ipv6_minimum_mtu) {
            messages.push_back(common);
        }
        append(messages.back(), option);
    }
    for (Buffer& message : messages) {
        message = build_discovery_packet(content.source, all_nodes, message);
    }
    return messages;
}

}  // namespace isthmus
