#include "lib/neighbor/options.hpp"

namespace isthmus {
namespace {

// The address ends the option: on IPoIB two bytes of padding come before it.
std::size_t link_option_size(LinkType link) {
    return link == LinkType::ethernet ? discovery_option_unit : 3 * discovery_option_unit;
}

}  // namespace

bool read_link_option(Bytes options, DiscoveryOption type, LinkType link, std::optional<LinkAddress>& address) {
    while (!options.empty()) {
        const std::size_t size = options.size() < 2 ? 0 : discovery_option_unit * options[1];
        if (size == 0 || size > options.size()) {
            return false;
        }
        if (DiscoveryOption{options[0]} == type) {
            if (size != link_option_size(link)) {
                return false;
            }
            address = read_link_address(link, &options[size - address_size(link)]);
        }
        options = options.subspan(size);
    }
    return !address || is_unicast(*address);
}

void append_link_option(Buffer& message, DiscoveryOption type, const LinkAddress& address) {
    const Bytes wire = wire_bytes(address);
    const std::size_t size = link_option_size(type_of(address));
    const std::size_t end = message.size() + size;
    message.push_back(static_cast<std::uint8_t>(type));
    message.push_back(size / discovery_option_unit);
    message.resize(end - wire.size());
    append(message, wire);
}

Buffer build_discovery_packet(const IpAddress& source, const IpAddress& destination, Bytes message) {
    return build_ip({.source = source,
                     .destination = destination,
                     .hop_limit = discovery_hop_limit,
                     .traffic_class = network_control_class},
                    IpProtocol::icmpv6, message);
}

}  // namespace isthmus
