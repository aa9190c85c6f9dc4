#include "tests/fuzz/mending.hpp"

#include "lib/net/checksum.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::fuzz {
namespace {

void mend_message(MutableBytes packet, bool keeps_lengths) {
    const auto ip = parse_ip(packet);
    if (!ip || ip->is_fragment || ip->payload.size() < sizeof(UdpHeader)) {
        return;
    }
    const MutableBytes message = packet.subspan(ip->payload.data() - packet.data(), ip->payload.size());
    const auto size = static_cast<std::uint16_t>(message.size());
    const bool is_udp = ip->protocol == IpProtocol::udp;
    const bool has_pseudo_header = is_udp || ip->protocol == IpProtocol::icmpv6 || ip->protocol == IpProtocol::vrrp;
    if (!has_pseudo_header && ip->protocol != IpProtocol::icmp && ip->protocol != IpProtocol::igmp) {
        return;
    }
    if (is_udp && !keeps_lengths) {
        store(&message[offsetof(UdpHeader, length)], Be16{size});
    }
    Checksum sum;
    if (has_pseudo_header) {
        sum.add(ip->source.wire()).add(ip->destination.wire());
        sum.add(Be16{size}).add(Be16{static_cast<std::uint16_t>(ip->protocol)});
    }
    std::uint8_t* const field = &message[is_udp || ip->protocol == IpProtocol::vrrp ? 6 : 2];
    store(field, Be16{});
    store(field, sum.add(message).field());
}

}  // namespace

void mend_ip(MutableBytes packet, bool keeps_lengths) {
    if (packet.size() >= sizeof(Ipv4Header) && packet[0] >> 4 == 4) {
        auto& ip = *reinterpret_cast<Ipv4Header*>(packet.data());
        ip.total_length = keeps_lengths ? ip.total_length : Be16{static_cast<std::uint16_t>(packet.size())};
        if (ip.header_size() <= packet.size()) {
            set_checksum(ip);
        }
    } else if (packet.size() >= sizeof(Ipv6Header) && packet[0] >> 4 == 6 && !keeps_lengths) {
        reinterpret_cast<Ipv6Header*>(packet.data())->payload_length = packet.size() - sizeof(Ipv6Header);
    }
    mend_message(packet, keeps_lengths);
}

void mend_frame(MutableBytes frame, bool keeps_lengths) {
    const auto layout = simulation::layout_of(frame);
    if (!layout) {
        mend_ip(frame.subspan(parse_ethernet(frame).header_size), keeps_lengths);
        return;
    }
    const Bth& bth = *header_at<Bth>(frame, layout->bth);
    const std::size_t start = layout->bth + sizeof bth + sizeof(Deth) + sizeof(IpoibHeader);
    if (bth.opcode == Opcode::ud_send_only && bth.destination() != general_services_qpn &&
        start + bth.pad_count() < layout->icrc) {
        mend_ip(frame.subspan(start, layout->icrc - bth.pad_count() - start), keeps_lengths);
    }
    if (!keeps_lengths) {
        simulation::mend_lengths(frame, *layout);
    }
    simulation::mend_sums(frame, *layout);
}

}  // namespace isthmus::fuzz
