#include "tests/unit/decode/frames.hpp"

#include <isthmus/icrc.hpp>

#include "lib/ib/vcrc.hpp"

namespace isthmus::decoder {
namespace {

void append(Buffer& buffer, Bytes more) {
    std::ranges::copy(more, std::back_inserter(buffer));
}

Be16 length(std::size_t size) {
    return static_cast<std::uint16_t>(size);
}

struct Head {
    NetworkType type;
    Buffer headers;
    std::optional<EtherType> ether_type;
};

/// What precedes a BTH that begins `size` bytes.
Head head_of(Shape shape, std::size_t size) {
    const Grh grh{.version_class_flow = 6U << 28, .payload_length = length(size)};
    const UdpHeader udp{0xc000, roce_v2_udp_port, length(sizeof(UdpHeader) + size)};
    const Ipv4Header ipv4{.total_length = length(sizeof(Ipv4Header) + udp.length.value()), .protocol = IpProtocol::udp};
    const Ipv6Header ipv6{.payload_length = udp.length, .protocol = IpProtocol::udp};
    const auto lrh = [](Lrh::Next next, std::size_t rest) {
        return Lrh{0, static_cast<std::uint8_t>(next), 1, length((sizeof(Lrh) + rest) / 4), 2};
    };
    switch (shape) {
    case Shape::native:
        return {NetworkType::infiniband, join(lrh(Lrh::Next::bth, size))};
    case Shape::native_with_grh:
        return {NetworkType::infiniband, join(lrh(Lrh::Next::grh, sizeof grh + size), grh)};
    case Shape::roce_v1:
        return {NetworkType::roce_v1, join(grh), EtherType::roce_v1};
    case Shape::roce_v2_ipv4:
        return {NetworkType::roce_v2_ipv4, join(ipv4, udp), EtherType::ipv4};
    case Shape::roce_v2_ipv6:
        break;
    }
    return {NetworkType::roce_v2_ipv6, join(ipv6, udp), EtherType::ipv6};
}

}  // namespace

Frame make_frame(Shape shape, Opcode opcode, Buffer body, Qpn destination) {
    const std::size_t pad = -body.size() & 3;
    body.resize(body.size() + pad);
    const Bth bth{opcode, static_cast<std::uint8_t>(pad << 4), default_pkey.value, destination.value, test_psn.value};

    auto [type, packet, ether_type] = head_of(shape, sizeof bth + body.size() + icrc_size);
    append(packet, bytes_of(bth));
    append(packet, body);
    append(packet, Icrc{type, packet}.trailer());
    if (!ether_type) {
        append(packet, Vcrc{}.add(packet).trailer());
        return {Encapsulation::infiniband, packet};
    }
    Buffer frame = join(EthernetHeader{.ether_type = to_wire(*ether_type)});
    append(frame, packet);
    return {Encapsulation::ethernet, frame};
}

}  // namespace isthmus::decoder
