// Makes frames for the gateways, and finds the way about in theirs.
#pragma once

#include "lib/ib/management.hpp"
#include "lib/net/ethernet.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::simulation {

Buffer join(std::initializer_list<Bytes> parts);
Buffer ethernet_frame(const EthernetAddressing& addressing, EtherType type, Bytes payload);
/// The BTH and the DETH of a datagram in the default partition, and the payload with its pad.
Buffer datagram(Qpn from, Qpn to, Qkey qkey, Bytes payload);
/// For an `ib-lab` port. `transport` runs from the BTH through the pad.
Buffer infiniband_frame(Lid from, Lid to, Bytes transport);

/// Where the parts of a RoCE or `ib-lab` frame begin.
struct Layout {
    NetworkType type{};
    std::size_t network = 0;  // the LRH, the GRH or the IP header
    std::size_t bth = 0;
    std::size_t icrc = 0;
};

/// It goes by the types in the headers and by the size of the frame, and believes no length.
std::optional<Layout> layout_of(Bytes frame);
bool is_of_connection(Bytes frame);
/// Null unless the frame is for QP1.
const Mad* mad_in(Bytes frame);

/// Makes the lengths in the headers before the BTH agree with the size of the frame.
void mend_lengths(MutableBytes frame, const Layout& layout);
/// The IPv4 checksum, the ICRC and the VCRC.
void mend_sums(MutableBytes frame, const Layout& layout);

inline std::string_view as_text(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes as_bytes(std::string_view text) {
    return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

}  // namespace isthmus::simulation
