#include "lib/net/ip_checks.hpp"

namespace isthmus {

std::optional<Drop> fault_in_options(Bytes options) {
    constexpr std::uint8_t end_of_list = 0;
    constexpr std::uint8_t no_operation = 1;
    constexpr std::uint8_t loose_source_route = 131;
    constexpr std::uint8_t strict_source_route = 137;

    while (!options.empty() && options[0] != end_of_list) {
        if (options[0] == no_operation) {
            options = options.subspan(1);
            continue;
        }
        if (options.size() < 2 || options[1] < 2 || options[1] > options.size()) {
            return Drop::ip_bad_header;
        }
        if (options[0] == loose_source_route || options[0] == strict_source_route) {
            return Drop::ip_source_route;  // RFC 7126 section 4.3
        }
        options = options.subspan(options[1]);
    }
    return std::nullopt;
}

std::optional<Drop> fault_in_unusual(const Ipv4Header& ip, std::size_t contiguous, std::size_t size) {
    if (ip.version() != 4 || ip.header_size() < sizeof ip) {
        return Drop::ip_bad_header;
    }
    if (ip.header_size() > contiguous) {
        return Drop::ip_truncated;
    }
    if (const auto fault = fault_in_options({bytes_of(ip).data() + sizeof ip, ip.header_size() - sizeof ip})) {
        return fault;
    }
    return sum_of(ip).verifies() ? fault_in_length(ip, ip.header_size(), size) : Drop::ip_bad_checksum;
}

}  // namespace isthmus
