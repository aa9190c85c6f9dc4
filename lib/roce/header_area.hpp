// The 40 bytes that an adapter puts in front of each datagram that it receives. They hold a GRH or an IPv6 header, or
// in their second half an IPv4 header, and then the first half is whatever was there before.
#pragma once

#include "lib/roce/framing.hpp"

namespace isthmus {

inline constexpr std::size_t header_area_size = sizeof(Grh);

struct HeaderArea {
    Gid source;
    Gid destination;
    NetworkType type{};
};

/// False if it holds none of RoCE's headers.
inline bool read_header_area(const Grh& area, HeaderArea& header) {
    const auto& ip = *header_at<Ipv4Header>(bytes_of(area), header_area_size - sizeof(Ipv4Header));
    if (ip.version_and_length == Ipv4Header::without_options && ip.protocol == IpProtocol::udp &&
        (area.version() != 6 || sum_of(ip).verifies())) {
        set_to_ipv4(header.source, ip.source);
        set_to_ipv4(header.destination, ip.destination);
        header.type = NetworkType::roce_v2_ipv4;
        return true;
    }
    const bool v1 = area.next_header == Grh::next_is_bth;
    header = {area.source, area.destination, v1 ? NetworkType::roce_v1 : NetworkType::roce_v2_ipv6};
    return area.version() == 6 && (v1 || IpProtocol{area.next_header} == IpProtocol::udp);
}

}  // namespace isthmus
