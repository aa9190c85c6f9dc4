// Ethernet, IP and UDP headers as they stand on the wire.
#pragma once

#include <isthmus/wire.hpp>

#include "lib/net/address.hpp"

namespace isthmus {

enum class EtherType : std::uint16_t {
    ipv4 = 0x0800,
    arp = 0x0806,
    vlan = 0x8100,
    ipv6 = 0x86dd,
    lab_packet = 0x88b5,  // this and the next are IEEE 802's, for local experiments
    lab_status = 0x88b6,
    roce_v1 = 0x8915,
};

constexpr Be16 to_wire(EtherType type) {
    return static_cast<std::uint16_t>(type);
}

constexpr EtherType ether_type_of(Family family) {
    return family == Family::ipv4 ? EtherType::ipv4 : EtherType::ipv6;
}

struct EthernetHeader {
    MacAddress destination;
    MacAddress source;
    Be16 ether_type;
};

/// Follows an EtherType of 0x8100.
struct VlanTag {
    Be16 control;
    Be16 ether_type;

    VlanId id() const { return {static_cast<std::uint16_t>(control.value() & 0xfff)}; }
};

enum class IpProtocol : std::uint8_t {
    hop_by_hop = 0,
    icmp = 1,
    igmp = 2,
    tcp = 6,
    udp = 17,
    ipv6_routing = 43,
    ipv6_fragment = 44,
    icmpv6 = 58,
    ipv6_no_next = 59,
    ipv6_options = 60,
    ospf = 89,
    vrrp = 112,
    sctp = 132,
};

struct Ipv4Header {
    static constexpr std::uint8_t without_options = 0x45;
    static constexpr std::uint16_t dont_fragment = 0x4000;
    static constexpr std::uint16_t more_fragments = 0x2000;
    static constexpr std::uint16_t offset_bits = 0x1fff;

    std::uint8_t version_and_length = without_options;
    std::uint8_t tos = 0;
    Be16 total_length;
    Be16 identification;
    Be16 fragment;
    std::uint8_t hop_limit = 0;  // the TTL
    IpProtocol protocol{};
    Be16 checksum;
    Be32 source;
    Be32 destination;

    unsigned version() const { return version_and_length >> 4; }
    std::size_t header_size() const { return std::size_t{4} * (version_and_length & 0xf); }
    std::size_t packet_size() const { return total_length.value(); }
    bool is_fragment() const { return (fragment.value() & (more_fragments | offset_bits)) != 0; }
    bool may_fragment() const { return (fragment.value() & dont_fragment) == 0; }
    IpAddress source_address() const { return IpAddress::from_ipv4(source); }
    IpAddress destination_address() const { return IpAddress::from_ipv4(destination); }
};

struct Ipv6Header {
    Be32 version_class_flow = 6U << 28;
    Be16 payload_length;
    IpProtocol protocol{};  // the next header
    std::uint8_t hop_limit = 0;
    IpAddress source;
    IpAddress destination;

    unsigned version() const { return version_class_flow.value() >> 28; }
    static std::size_t header_size() { return sizeof(Ipv6Header); }
    std::size_t packet_size() const { return sizeof(Ipv6Header) + payload_length.value(); }
    const IpAddress& source_address() const { return source; }
    const IpAddress& destination_address() const { return destination; }
};

struct UdpHeader {
    Be16 source_port;
    Be16 destination_port;
    Be16 length;
    Be16 checksum;
};

inline constexpr std::uint16_t ipv4_minimum_mtu = 68;
inline constexpr std::uint16_t ipv6_minimum_mtu = 1280;

static_assert(sizeof(EthernetHeader) == 14 && sizeof(Ipv4Header) == 20 && sizeof(Ipv6Header) == 40);

}  // namespace isthmus
