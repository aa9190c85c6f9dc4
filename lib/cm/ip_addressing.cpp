#include "lib/cm/ip_addressing.hpp"

#include <algorithm>

namespace isthmus::cm {
namespace {

using Field = std::array<std::uint8_t, 16>;

struct IpHeaderWire {
    std::uint8_t version = 0;
    std::uint8_t ip_version = 0;  // in the high four bits
    Be16 source_port;
    Field source{};
    Field destination{};
};
static_assert(sizeof(IpHeaderWire) == IpHeader::size);

// An IPv4 address follows twelve zeros, without the ff:ff of its GID.
Field field_of(const IpAddress& address) {
    Field field{};
    std::ranges::copy_backward(address.wire(), field.end());
    return field;
}

}  // namespace

Buffer build_ip_header(const IpHeader& header) {
    const IpHeaderWire wire{.ip_version = static_cast<std::uint8_t>(header.source.is_ipv4() ? 0x40 : 0x60),
                            .source_port = header.source_port,
                            .source = field_of(header.source),
                            .destination = field_of(header.destination)};
    const Bytes bytes = bytes_of(wire);
    return {bytes.begin(), bytes.end()};
}

std::optional<IpHeader> parse_ip_header(Bytes private_data) {
    const auto* const wire = header_at<IpHeaderWire>(private_data);
    const int ip_version = wire != nullptr && wire->version == 0 ? wire->ip_version >> 4 : 0;
    if (ip_version != 4 && ip_version != 6) {
        return std::nullopt;
    }
    const auto address_in = [&](const Field& field) {
        return ip_version == 4 ? IpAddress::from_ipv4(load<Be32>(&field[12])) : IpAddress{field};
    };
    return IpHeader{address_in(wire->source), address_in(wire->destination), wire->source_port.value()};
}

}  // namespace isthmus::cm
