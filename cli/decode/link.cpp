#include "cli/decode/link.hpp"

#include <pcap/sll.h>

#include "cli/decode/erf.hpp"

namespace isthmus::decoder {
namespace {

using Start = LinkPayload::Start;

// Linux puts room for a GRH before the IPoIB header, and fills only part of it.
constexpr std::size_t ipoib_pseudo_header_size = sizeof(Grh);

struct ErfExtension {
    std::uint8_t extension_and_type;
    std::array<std::uint8_t, 7> data;
};

bool announces_tag(EtherType type) {
    constexpr Be16 service_tag = 0x88a8;
    constexpr Be16 prestandard_service_tag = 0x9100;
    return type == EtherType::vlan || to_wire(type) == service_tag || to_wire(type) == prestandard_service_tag;
}

std::optional<LinkPayload> strip_header_and_tags(Captured frame, std::size_t header_size, std::size_t type_offset) {
    const Be16* type = header_at<Be16>(frame.bytes, type_offset);
    if (type == nullptr) {
        return std::nullopt;
    }
    LinkPayload payload{Start::by_ether_type, frame.after(header_size), EtherType{type->value()}};
    while (announces_tag(payload.ether_type)) {
        const auto* tag = header_at<VlanTag>(payload.data.bytes);
        if (tag == nullptr) {
            return std::nullopt;
        }
        payload.vlans.push_back(tag->id());
        payload.ether_type = EtherType{tag->ether_type.value()};
        payload.data = payload.data.after(sizeof(VlanTag));
    }
    return payload;
}

std::optional<LinkPayload> strip_raw_ip(Captured frame) {
    const auto* ip = header_at<Ipv4Header>(frame.bytes);
    if (ip == nullptr) {
        return std::nullopt;
    }
    return LinkPayload{Start::by_ether_type, frame, ip->version() == 6 ? EtherType::ipv6 : EtherType::ipv4};
}

std::optional<LinkPayload> strip_erf(Captured record) {
    const auto* erf = header_at<ErfHeader>(record.bytes);
    if (erf == nullptr) {
        return std::nullopt;
    }
    Captured body = record.after(sizeof(ErfHeader));
    for (std::uint8_t last = erf->extension_and_type; (last & ErfHeader::extension_follows) != 0;) {
        const auto* extension = header_at<ErfExtension>(body.bytes);
        if (extension == nullptr) {
            return std::nullopt;
        }
        last = extension->extension_and_type;
        body = body.after(sizeof(ErfExtension));
    }

    // A record may be padded, or cut by the card's own snap length: only its header knows the frame's size.
    const std::size_t wire_size = erf->wire_length.value();
    const auto frame_in = [&](Captured rest) { return Captured{rest.first(wire_size).bytes, wire_size}; };
    switch (erf->type()) {
    case ErfHeader::Type::infiniband:
        return strip_link(Encapsulation::infiniband, frame_in(body));
    case ErfHeader::Type::ethernet:
    case ErfHeader::Type::color_ethernet:
    case ErfHeader::Type::dsm_color_ethernet:
    case ErfHeader::Type::color_hash_ethernet:
        return strip_link(Encapsulation::ethernet, frame_in(body.after(ErfHeader::ethernet_padding)));
    }
    return std::nullopt;
}

}  // namespace

std::optional<LinkPayload> strip_link(Encapsulation encapsulation, Captured frame) {
    switch (encapsulation) {
    case Encapsulation::ethernet:
        return strip_header_and_tags(frame, sizeof(EthernetHeader), offsetof(EthernetHeader, ether_type));
    case Encapsulation::linux_cooked_v1:
        return strip_header_and_tags(frame, sizeof(sll_header), offsetof(sll_header, sll_protocol));
    case Encapsulation::linux_cooked_v2:
        return strip_header_and_tags(frame, sizeof(sll2_header), offsetof(sll2_header, sll2_protocol));
    case Encapsulation::raw_ip:
        return strip_raw_ip(frame);
    case Encapsulation::erf:
        return strip_erf(frame);
    case Encapsulation::infiniband:
        return LinkPayload{Start::lrh, frame};
    case Encapsulation::ipoib:
        return LinkPayload{Start::ipoib_header, frame.after(ipoib_pseudo_header_size)};
    }
    return std::nullopt;
}

}  // namespace isthmus::decoder
