// Reading and writing the Ethernet header with its optional VLAN tag.
#pragma once

#include "lib/net/headers.hpp"

namespace isthmus {

inline constexpr std::size_t largest_ethernet_header = sizeof(EthernetHeader) + sizeof(VlanTag);

struct EthernetFrame {
    const EthernetHeader* header = nullptr;
    VlanId vlan;
    EtherType type{};
    std::uint8_t header_size = 0;

    explicit operator bool() const { return header != nullptr; }
};

/// Empty if the frame is too short. A second tag is left in place, and shows as the type.
inline EthernetFrame parse_ethernet(Bytes frame) {
    const auto* header = header_at<EthernetHeader>(frame);
    if (header == nullptr) [[unlikely]] {
        return {};
    }
    if (header->ether_type != to_wire(EtherType::vlan)) [[likely]] {
        return EthernetFrame{header, {}, EtherType{header->ether_type.value()}, sizeof *header};
    }
    const auto* tag = header_at<VlanTag>(frame, sizeof *header);
    if (tag == nullptr) [[unlikely]] {
        return {};
    }
    return EthernetFrame{header, tag->id(), EtherType{tag->ether_type.value()}, largest_ethernet_header};
}

/// The bytes of a header, up to its final EtherType.
struct EthernetAddressing {
    MacAddress destination;
    MacAddress source;
    VlanId vlan;
    std::uint8_t priority = 0;

    std::size_t header_size() const { return vlan.is_tagged() ? largest_ethernet_header : sizeof(EthernetHeader); }

    /// `to` has room for header_size() bytes.
    void write(std::uint8_t* to, EtherType type) const {
        std::memcpy(to, this, 2 * sizeof(MacAddress));
        if (vlan.is_tagged()) {
            store(to + offsetof(EthernetHeader, ether_type), to_wire(EtherType::vlan));
            store(to + sizeof(EthernetHeader), Be16{static_cast<std::uint16_t>(priority << 13 | vlan.value)});
        }
        store(to + header_size() - sizeof(Be16), to_wire(type));
    }
};

}  // namespace isthmus
