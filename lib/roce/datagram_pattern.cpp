#include "lib/roce/datagram_pattern.hpp"

#include <algorithm>

namespace isthmus {
namespace {

/// Covers the part of an entry's subnet that it is sure to reach.
Gid near_mask(const GidEntry& entry) {
    // A first byte that is neither 0 nor 255 settles the family, and that the address is unicast.
    const std::size_t first = entry.key.gid.is_ipv4() ? 12 : 0;
    const bool is_plain = entry.key.gid.bytes[first] != 0 && entry.key.gid.bytes[first] != 0xff;
    return {to_bytes(leading_ones<Uint128>(is_plain ? std::max<unsigned>(entry.prefix_length, 8 * first + 8) : 128))};
}

/// Headers in which the bits that must match are set.
class MaskWriter {
public:
    explicit MaskWriter(std::uint8_t* to) : next_(to) {}

    template <WireFormat Header>
    void add(const Header& header) {
        next_ = std::ranges::copy(bytes_of(header), next_).out;
    }

private:
    std::uint8_t* next_;
};

}  // namespace

DatagramPattern::DatagramPattern(const GidEntry& entry, const DatagramRoute& route, std::uint16_t mtu)
    : mtu_(mtu), type_(entry.key.network_type()), is_routed_(entry.gateway.has_value()) {
    // What the entry would send to itself.
    const auto headers = HeaderTemplate::for_roce(entry.key, {.gid = entry.key.gid, .mac = entry.key.mac}, route);
    link_size_ = headers.link_header_size();
    size_ = headers.size();
    std::ranges::copy(headers.bytes(), expected_.begin());

    const Gid source = is_routed_ ? Gid{} : near_mask(entry);
    MaskWriter mask{mask_.data()};
    mask.add(EthernetHeader{.destination = broadcast_mac, .ether_type = 0xffff});
    if (entry.key.vlan.is_tagged()) {
        mask.add(VlanTag{.control = 0xfff, .ether_type = 0xffff});
    }
    if (type_ == NetworkType::roce_v2_ipv4) {
        mask.add(Ipv4Header{.version_and_length = 0xff,
                            .fragment = Ipv4Header::more_fragments | Ipv4Header::offset_bits,
                            .protocol = IpProtocol{0xff},
                            .source = IpAddress::from_gid(source).ipv4(),
                            .destination = 0xffffffff});
    } else {
        mask.add(Grh{.version_class_flow = 0xfU << 28,
                     .next_header = 0xff,
                     .source = source,
                     .destination = {to_bytes(~Uint128{0})}});
    }
    if (headers.has_ip_header()) {
        mask.add(UdpHeader{.destination_port = 0xffff});
    }
    mask.add(Bth{.opcode = Opcode{0xff}, .flags = 0x0f, .partition_key = 0xffff, .congestion_and_qpn = 0xffffff});
    mask.add(Deth{.queue_key = 0xffffffff});
}

bool DatagramPattern::has_unicast_source(const std::uint8_t* network) const {
    if (type_ == NetworkType::roce_v2_ipv4) {
        return reinterpret_cast<const Ipv4Header*>(network)->source_address().gid().is_unicast();
    }
    const Gid& source = reinterpret_cast<const Grh*>(network)->source;
    return source.is_unicast() && source.is_ipv4() == reinterpret_cast<const Grh*>(network)->destination.is_ipv4();
}

}  // namespace isthmus
