#include "tests/virtual/frames.hpp"

#include <isthmus/icrc.hpp>

#include "lib/ib/vcrc.hpp"
#include "lib/net/checksum.hpp"

namespace isthmus::simulation {
namespace {

template <class Header>
Header& writable_at(MutableBytes frame, std::size_t offset) {
    return *reinterpret_cast<Header*>(&frame[offset]);
}

bool is_roce_port(Bytes frame, std::size_t offset) {
    const auto* udp = header_at<UdpHeader>(frame, offset);
    return udp != nullptr && udp->destination_port.value() == roce_v2_udp_port;
}

}  // namespace

Buffer join(std::initializer_list<Bytes> parts) {
    Buffer whole;
    for (const Bytes part : parts) {
        append(whole, part);
    }
    return whole;
}

Buffer ethernet_frame(const EthernetAddressing& addressing, EtherType type, Bytes payload) {
    Buffer frame(addressing.header_size());
    addressing.write(frame.data(), type);
    append(frame, payload);
    return frame;
}

Buffer datagram(Qpn from, Qpn to, Qkey qkey, Bytes payload) {
    const Buffer pad(-payload.size() % 4);
    const Bth bth{Opcode::ud_send_only, static_cast<std::uint8_t>(pad.size() << 4), default_pkey.value, to.value};
    return join({bytes_of(bth), bytes_of(Deth{qkey.value, from.value}), payload, pad});
}

Buffer infiniband_frame(Lid from, Lid to, Bytes transport) {
    const Lrh lrh{.level_and_next = static_cast<std::uint8_t>(Lrh::Next::bth), .dlid = to.value, .slid = from.value};
    Buffer frame =
        ethernet_frame({}, EtherType::lab_packet, join({bytes_of(lrh), transport, Buffer(icrc_size + vcrc_size)}));
    if (const auto layout = layout_of(frame)) {
        mend_lengths(frame, *layout);
        mend_sums(frame, *layout);
    }
    return frame;
}

std::optional<Layout> layout_of(Bytes frame) {
    const EthernetFrame ethernet = parse_ethernet(frame);
    const std::size_t start = ethernet.header_size;
    if (frame.size() < start + sizeof(Lrh) + sizeof(Bth) + icrc_size) {
        return std::nullopt;
    }
    Layout layout{.network = start, .icrc = frame.size() - icrc_size};
    if (ethernet.type == EtherType::lab_packet) {
        layout.type = NetworkType::infiniband;
        layout.bth = start + sizeof(Lrh) + (header_at<Lrh>(frame, start)->next() == Lrh::Next::grh ? sizeof(Grh) : 0);
        layout.icrc -= vcrc_size;
    } else if (ethernet.type == EtherType::roce_v1) {
        layout.type = NetworkType::roce_v1;
        layout.bth = start + sizeof(Grh);
    } else if (ethernet.type == EtherType::ipv4 && is_roce_port(frame, start + sizeof(Ipv4Header))) {
        layout.type = NetworkType::roce_v2_ipv4;
        layout.bth = start + sizeof(Ipv4Header) + sizeof(UdpHeader);
    } else if (ethernet.type == EtherType::ipv6 && is_roce_port(frame, start + sizeof(Ipv6Header))) {
        layout.type = NetworkType::roce_v2_ipv6;
        layout.bth = start + sizeof(Ipv6Header) + sizeof(UdpHeader);
    }
    return layout.bth != 0 && layout.bth + sizeof(Bth) <= layout.icrc ? std::optional{layout} : std::nullopt;
}

bool is_of_connection(Bytes frame) {
    const auto layout = layout_of(frame);
    return layout && frame[layout->bth] < 0x20;
}

const Mad* mad_in(Bytes frame) {
    const auto layout = layout_of(frame);
    const bool is_for_qp1 = layout && header_at<Bth>(frame, layout->bth)->destination() == general_services_qpn;
    return is_for_qp1 ? header_at<Mad>(frame, layout->bth + sizeof(Bth) + sizeof(Deth)) : nullptr;
}

void mend_lengths(MutableBytes frame, const Layout& layout) {
    const auto from = [&](std::size_t offset) { return static_cast<std::uint16_t>(layout.icrc + icrc_size - offset); };
    const std::size_t udp = layout.bth - sizeof(UdpHeader);
    switch (layout.type) {
    case NetworkType::infiniband:
        writable_at<Lrh>(frame, layout.network).words = from(layout.network) / 4;
        if (layout.bth != layout.network + sizeof(Lrh)) {
            writable_at<Grh>(frame, layout.bth - sizeof(Grh)).payload_length = from(layout.bth);
        }
        return;
    case NetworkType::roce_v1:
        writable_at<Grh>(frame, layout.network).payload_length = from(layout.bth);
        return;
    case NetworkType::roce_v2_ipv4:
        writable_at<Ipv4Header>(frame, layout.network).total_length = from(layout.network);
        break;
    case NetworkType::roce_v2_ipv6:
        writable_at<Ipv6Header>(frame, layout.network).payload_length = from(udp);
        break;
    }
    writable_at<UdpHeader>(frame, udp).length = from(udp);
}

void mend_sums(MutableBytes frame, const Layout& layout) {
    if (layout.type == NetworkType::roce_v2_ipv4) {
        auto& ip = writable_at<Ipv4Header>(frame, layout.network);
        ip.checksum = 0;
        ip.checksum = Checksum{}.add(bytes_of(ip)).field();
    }
    const MutableBytes packet = frame.subspan(layout.network);
    const std::size_t size = layout.icrc - layout.network;
    store(&packet[size], Icrc{layout.type, packet.first(size)}.trailer());
    if (layout.type == NetworkType::infiniband) {
        store(&packet[size + icrc_size], Vcrc{}.add(packet.first(size + icrc_size)).trailer());
    }
}

}  // namespace isthmus::simulation
