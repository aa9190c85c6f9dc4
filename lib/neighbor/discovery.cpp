#include "lib/neighbor/discovery.hpp"

#include "lib/base/hash.hpp"
#include "lib/neighbor/options.hpp"

namespace isthmus {
namespace {

struct DiscoveryHeader {
    Discovery::Type type{};
    std::uint8_t code = 0;
    Be16 checksum;
    std::uint8_t flags = 0;
    std::array<std::uint8_t, 3> reserved{};
    IpAddress target;
};

constexpr std::uint8_t router_flag = 0x80;
constexpr std::uint8_t solicited_flag = 0x40;
constexpr std::uint8_t override_flag = 0x20;
constexpr std::uint8_t nonce_option = 14;

DiscoveryOption link_option_of(Discovery::Type type) {
    return type == Discovery::Type::solicitation ? DiscoveryOption::source_link : DiscoveryOption::target_link;
}

bool has_valid_addresses(const Discovery& message) {
    if (message.target.is_ipv4() || !message.target.is_unicast()) {
        return false;
    }
    if (message.type == Discovery::Type::advertisement) {
        return message.source.is_unicast() && !(message.solicited && message.destination.is_multicast());
    }
    return message.source.is_unicast() || (message.source.is_unspecified() && !message.link &&
                                           message.destination == solicited_node_group(message.target));
}

}  // namespace

IpAddress solicited_node_group(const IpAddress& address) {
    const auto& b = address.bytes;
    return {{0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, b[13], b[14], b[15]}};
}

IpAddress stable_link_local(Bytes identity) {
    std::uint64_t identifier = 0;
    for (const std::uint8_t byte : identity) {
        identifier = mix(identifier, byte);
    }
    IpAddress address{{0xfe, 0x80}};
    store(&address.bytes[8], Be64{identifier});
    address.bytes[8] &= 0xfd;   // Linux sets this bit in the address that it makes from a GUID
    address.bytes[11] &= 0x7f;  // and has 0xff here in the one that it makes from a MAC
    return address;
}

bool is_discovery(const IpPacket& packet) {
    if (packet.protocol != IpProtocol::icmpv6 || packet.family() != Family::ipv6 || packet.payload.empty()) {
        return false;
    }
    const Discovery::Type type{packet.payload[0]};
    return type == Discovery::Type::solicitation || type == Discovery::Type::advertisement;
}

std::optional<Discovery> parse_discovery(const IpPacket& packet, LinkType link) {
    const auto* header = header_at<DiscoveryHeader>(packet.payload);
    if (header == nullptr || header->code != 0 || packet.hop_limit != discovery_hop_limit ||
        !packet.has_valid_message()) {
        return std::nullopt;
    }
    Discovery message{.type = header->type,
                      .source = packet.source,
                      .destination = packet.destination,
                      .target = header->target,
                      .router = (header->flags & router_flag) != 0,
                      .solicited = (header->flags & solicited_flag) != 0,
                      .overrides = (header->flags & override_flag) != 0,
                      .mark = mark_in(packet.payload.subspan(sizeof *header))};  // its option is the last
    if (!read_link_option(packet.payload.subspan(sizeof *header), link_option_of(message.type), link, message.link) ||
        !has_valid_addresses(message)) {
        return std::nullopt;
    }
    return message;
}

Buffer build_discovery(const Discovery& message) {
    DiscoveryHeader header{.type = message.type, .target = message.target};
    header.flags = (message.router ? router_flag : 0) | (message.solicited ? solicited_flag : 0) |
                   (message.overrides ? override_flag : 0);
    Buffer body(bytes_of(header).begin(), bytes_of(header).end());
    if (message.link) {
        append_link_option(body, link_option_of(message.type), *message.link);
    }
    if (message.mark != ProxyMark::none) {
        body.insert(body.end(), {nonce_option, 1});
        append(body, wire_form(message.mark));
    }
    return build_discovery_packet(message.source, message.destination, body);
}

}  // namespace isthmus
