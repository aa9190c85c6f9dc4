#include "lib/vrrp/advertisement.hpp"

#include <algorithm>

#include "lib/net/checksum.hpp"

namespace isthmus::vrrp {
namespace {

constexpr std::uint8_t hop_limit = 255;
constexpr std::uint8_t version_3_advertisement = 0x31;
constexpr std::uint16_t interval_bits = 0xfff;

struct Header {
    std::uint8_t version_and_type = version_3_advertisement;
    std::uint8_t id = 0;
    std::uint8_t priority = 0;
    std::uint8_t address_count = 0;
    Be16 interval;
    Be16 checksum;
};

// RFC 5798 left open whether IPv4 has a pseudo-header here. keepalived has one, as do we, and RFC 9568 has none.
bool has_valid_checksum(const IpPacket& packet) {
    return packet.has_valid_message() || (packet.source.is_ipv4() && Checksum{}.add(packet.payload).verifies());
}

}  // namespace

IpAddress group_address(Family family) {
    return family == Family::ipv4 ? IpAddress::from_ipv4(0xe0000012)
                                  : IpAddress{{0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x12}};
}

MacAddress virtual_mac(Family family, std::uint8_t id) {
    return {{0x00, 0x00, 0x5e, 0x00, static_cast<std::uint8_t>(family == Family::ipv4 ? 1 : 2), id}};
}

bool Advertisement::lists(std::span<const IpAddress> expected) const {
    const std::size_t size = source.wire().size();
    const auto is_listed = [&](const IpAddress& address) {
        for (std::size_t offset = 0; offset < addresses.size(); offset += size) {
            if (std::ranges::equal(addresses.subspan(offset, size), address.wire())) {
                return true;
            }
        }
        return false;
    };
    return addresses.size() == expected.size() * size && std::ranges::all_of(expected, is_listed);
}

bool is_advertisement(const IpPacket& packet) {
    return packet.protocol == IpProtocol::vrrp && packet.destination == group_address(packet.family());
}

tl::expected<Advertisement, Drop> parse_advertisement(const IpPacket& packet, std::span<const std::uint8_t> ids) {
    const auto* const header = header_at<Header>(packet.payload);
    if (header == nullptr || packet.is_fragment) {
        return tl::unexpected(Drop::vrrp_malformed);
    }
    // First, so that the link's other routers are not blamed for speaking version 2.
    if (std::ranges::count(ids, header->id) == 0) {
        return tl::unexpected(Drop::vrrp_not_for_us);
    }
    if (packet.hop_limit != hop_limit) {
        return tl::unexpected(Drop::vrrp_bad_ttl);
    }
    const IpAddress& source = packet.source;
    const std::size_t size = header->address_count * source.wire().size();
    const Duration interval = (header->interval.value() & interval_bits) * interval_unit;
    if (header->version_and_type != version_3_advertisement || size == 0 ||
        packet.payload.size() < sizeof *header + size || interval == Duration{} ||
        !(source.is_ipv4() ? source.is_unicast() : source.is_link_local()) || !has_valid_checksum(packet)) {
        return tl::unexpected(Drop::vrrp_malformed);
    }
    return Advertisement{source, header->id, header->priority, interval, packet.payload.subspan(sizeof *header, size)};
}

Buffer build_advertisement(const Advertisement& advertisement) {
    const IpAddress& source = advertisement.source;
    const Header header{
        .id = advertisement.id,
        .priority = advertisement.priority,
        .address_count = static_cast<std::uint8_t>(advertisement.addresses.size() / source.wire().size()),
        .interval = static_cast<std::uint16_t>(advertisement.interval / interval_unit)};
    Buffer message;
    append(message, bytes_of(header));
    append(message, advertisement.addresses);
    return build_ip({source, group_address(source.family()), hop_limit, network_control_class}, IpProtocol::vrrp,
                    message);
}

}  // namespace isthmus::vrrp
