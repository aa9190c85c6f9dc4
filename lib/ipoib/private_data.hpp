// What IPoIB's connected mode (RFC 4755) adds to the connection manager's messages.
#pragma once

#include <optional>
#include <vector>

#include "lib/net/link_address.hpp"

namespace isthmus {

inline constexpr std::uint16_t largest_connected_mtu = 65520;

/// In the first word of a link address.
inline constexpr std::uint32_t connected_flag = 0x80000000;

inline bool accepts_connections(const IpoibAddress& address) {
    return (address.flags_and_qpn.value() & connected_flag) != 0;
}

/// Where Linux and Windows listen. RFC 4755 section 3.5 draws the first byte as 0x01, but nobody follows it.
constexpr std::uint64_t ipoib_service(Qpn datagram_qpn) {
    return std::uint64_t{0x10} << 56 | datagram_qpn.value;
}

/// The sender's own values, in a REQ and in a REP.
struct IpoibPrivateData {
    Qpn datagram_qpn;
    std::uint16_t mtu = 0;  // of the IP packets that it receives
    bool shares = false;    // it receives on the connections that it initiates

    bool operator==(const IpoibPrivateData&) const = default;
};

std::vector<std::uint8_t> build_private_data(const IpoibPrivateData& data);
/// Nothing if no interface can have the QPN, or the MTU is too small for IP.
std::optional<IpoibPrivateData> parse_private_data(Bytes bytes);

}  // namespace isthmus
