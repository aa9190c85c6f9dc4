#include "dataplane/capture/sighting.hpp"

#include <linux/if_packet.h>
#include <net/if_arp.h>

#include <algorithm>

namespace isthmus::capture {
namespace {

/// Linux's cooked header, as `tcpdump -i any -y LINUX_SLL` writes it.
struct CookedHeader {
    Be16 packet_type;
    Be16 hardware_type;
    Be16 address_size;
    MacAddress address;
    Be16 padding;
    Be16 protocol;
};
static_assert(sizeof(CookedHeader) == 16);

constexpr std::size_t shortest_frame = 60;

}  // namespace

Sighting Sighting::of_frame(const rte_mbuf* mbuf, std::uint16_t device, Direction direction) {
    const bool is_stripped = direction == Direction::in && (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0;
    return {.layer = Layer::frame,
            .direction = direction,
            .place = device,
            .tag = is_stripped ? std::optional{mbuf->vlan_tci} : std::nullopt,
            .head = head_of(mbuf),
            .rest = mbuf->next,
            .size = mbuf->pkt_len};
}

Sighting Sighting::of_packet(const rte_mbuf* mbuf, std::uint16_t interface, EtherType type, Direction direction) {
    return {Layer::packet, direction, interface, type, std::nullopt, head_of(mbuf), mbuf->next, mbuf->pkt_len};
}

std::optional<Pieces> View::show(const Sighting& sighting, DataLink link_type) {
    if (link_type == DataLink::infiniband) {
        return as_infiniband(sighting);
    }
    return link_type == DataLink::ethernet ? as_ethernet(sighting) : as_cooked(sighting);
}

Pieces View::join(std::size_t header_size, const Sighting& sighting, std::size_t offset, std::size_t size) {
    std::size_t count = 0;
    std::size_t left = size;
    const auto add = [&](Bytes bytes) {
        parts_[count] = bytes.first(std::min(bytes.size(), left));
        left -= parts_[count++].size();
    };
    if (header_size != 0) {
        parts_[count++] = Bytes{header_}.first(header_size);
    }
    add(sighting.head.subspan(offset));
    for (const rte_mbuf* next = sighting.rest; next != nullptr && count < parts_.size(); next = next->next) {
        add(head_of(next));
    }
    return {std::span{parts_}.first(count), static_cast<std::uint32_t>(header_size + size)};
}

Pieces View::as_ethernet(const Sighting& sighting) {
    constexpr std::size_t addresses = offsetof(EthernetHeader, ether_type);
    if (!sighting.tag || sighting.head.size() < addresses) {
        return join(0, sighting, 0, sighting.size);
    }
    std::ranges::copy(sighting.head.first(addresses), header_.begin());
    store(&header_[addresses], std::array{to_wire(EtherType::vlan), Be16{*sighting.tag}});
    return join(header_.size(), sighting, addresses, sighting.size - addresses);
}

Pieces View::as_cooked(const Sighting& sighting) {
    const std::uint16_t packet_type = sighting.direction == Direction::out ? PACKET_OUTGOING : PACKET_HOST;
    CookedHeader cooked{.packet_type = packet_type, .hardware_type = ARPHRD_NONE, .protocol = to_wire(sighting.type)};
    std::size_t offset = 0;
    if (const auto* frame = header_at<EthernetHeader>(sighting.head);
        frame != nullptr && sighting.layer == Layer::frame) {
        cooked = {packet_type, ARPHRD_ETHER, sizeof frame->source, frame->source, {}, frame->ether_type};
        offset = sizeof *frame;
    }
    store(header_.data(), cooked);
    return join(sizeof cooked, sighting, offset, sighting.size - offset);
}

std::optional<Pieces> View::as_infiniband(const Sighting& sighting) {
    const auto* frame = header_at<EthernetHeader>(sighting.head);
    if (frame == nullptr || frame->ether_type != to_wire(EtherType::lab_packet)) {
        return std::nullopt;
    }
    std::size_t size = sighting.size - sizeof *frame;
    if (const auto* lrh = header_at<Lrh>(sighting.head, sizeof *frame);
        lrh != nullptr && sighting.size == shortest_frame) {
        size = std::min(size, lrh->packet_size() + vcrc_size);  // the rest is Ethernet's padding
    }
    return join(0, sighting, sizeof *frame, size);
}

}  // namespace isthmus::capture
