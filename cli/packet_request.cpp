#include "cli/packet_request.hpp"

#include "lib/base/format.hpp"
#include "lib/base/text.hpp"
#include "lib/ping/echo.hpp"

namespace isthmus::cli {

Result<PacketRequest> make_packet_request(const std::string& command, const PacketOptions& options) {
    const std::size_t percent = options.address.find('%');
    const auto address = IpAddress::parse(options.address.substr(0, percent));
    const std::string interface =
        percent == std::string::npos ? options.interface : options.address.substr(percent + 1);
    if (!address || options.address.ends_with('%')) {
        return fail("{} is not an IP address, such as 192.0.2.2, 2001:db8::2 or fe80::2%ib0", quote(options.address));
    }
    if (!options.interface.empty() && interface != options.interface) {
        return fail("the address and --interface name different interfaces");
    }
    const std::uint16_t size = options.size.value_or(ping::usual_size(address->family()));
    if (const std::uint16_t smallest = ping::smallest_size(address->family()); size < smallest) {
        return fail("--size is that of the IP packet, which has {} bytes of headers", smallest);
    }
    Json fields{{command, to_string(*address)},
                {"vrf", options.vrf},
                {"interface", interface},
                {"size", size},
                {"dont_fragment", options.dont_fragment}};
    if (!options.source.empty()) {
        const auto source = IpAddress::parse(options.source);
        if (!source || source->family() != address->family()) {
            return fail("the source {} is not an IPv{} address", quote(options.source), address->is_ipv4() ? 4 : 6);
        }
        fields["source"] = to_string(*source);
    }
    return PacketRequest{*address, std::move(fields)};
}

}  // namespace isthmus::cli
