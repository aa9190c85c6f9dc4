#include "lib/ipoib/private_data.hpp"

#include <algorithm>

#include <isthmus/wire.hpp>

#include "lib/base/bits.hpp"
#include "lib/ib/link_codes.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus {
namespace {

struct Standard {
    Be32 qpn;  // after a reserved byte
    Be32 largest_message;
};

/// Each version promises all that the earlier ones do.
struct PrivateExtension {
    std::array<std::uint8_t, 4> magic{'I', 'S', 'T', 'H'};
    std::uint8_t version = 1;
};

constexpr std::uint32_t header_size = sizeof(IpoibHeader);

bool announces_sharing(Bytes rest) {
    if (rest.size() < sizeof(PrivateExtension)) {
        return false;
    }
    const auto extension = load<PrivateExtension>(rest.data());
    return extension.magic == PrivateExtension{}.magic && extension.version >= 1;
}

}  // namespace

std::vector<std::uint8_t> build_private_data(const IpoibPrivateData& data) {
    Buffer bytes;
    append(bytes, bytes_of(Standard{data.datagram_qpn.value, data.mtu + header_size}));
    if (data.shares) {
        append(bytes, bytes_of(PrivateExtension{}));
    }
    return bytes;
}

std::optional<IpoibPrivateData> parse_private_data(Bytes bytes) {
    if (bytes.size() < sizeof(Standard)) {
        return std::nullopt;
    }
    const auto standard = load<Standard>(bytes.data());
    const Qpn qpn{standard.qpn.value() & multicast_qpn.value};
    const std::uint32_t largest = standard.largest_message.value();
    if (!is_ordinary(qpn) || largest < ipv4_minimum_mtu + header_size) {
        return std::nullopt;
    }
    const auto mtu = static_cast<std::uint16_t>(std::min<std::uint32_t>(largest - header_size, largest_connected_mtu));
    return IpoibPrivateData{qpn, mtu, announces_sharing(bytes.subspan(sizeof standard))};
}

}  // namespace isthmus
